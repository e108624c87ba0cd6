/** Making and updating elements. A string only ever becomes a text node or an attribute's value. */

export type Child = Node | string | null | undefined | false | Child[];

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"] as const;
type Handlers = Partial<Record<(typeof HANDLERS)[number], (event: Event) => void>>;
type Attributes = Handlers & Record<string, string | number | boolean | null | undefined | EventListener>;

function nodesOf(children: Child[]): Node[] {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodesOf(child);
    if (typeof child === "string") return [document.createTextNode(child)];
    return child ? [child] : [];
  });
}

function setAttribute(element: HTMLElement, name: string, value: string): void {
  // The content security policy refuses the attribute, and allows the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) setAttribute(element, name, String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

function updateElement(old: HTMLElement, fresh: HTMLElement): void {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  for (const name of HANDLERS) Object.assign(old, { [name]: fresh[name] });
  const chosen = fresh instanceof HTMLSelectElement ? fresh.value : "";
  update(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && old.value !== chosen) old.value = chosen;
  if (old instanceof HTMLInputElement && fresh instanceof HTMLInputElement) {
    old.checked = fresh.checked;
    if (old !== document.activeElement) old.value = fresh.value;
  }
}

/** Gives `parent` these children by changing the ones it has, so that focus, scrolling and selected text stay. */
export function update(parent: Element, ...children: Child[]): void {
  const nodes = nodesOf(children);
  nodes.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old instanceof HTMLElement && fresh instanceof HTMLElement) updateElement(old, fresh);
    else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

export function enteredValue(event: Event): string {
  return (event.target as HTMLInputElement | HTMLSelectElement).value;
}
