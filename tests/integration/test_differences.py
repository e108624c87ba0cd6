"""The SQL that tells runs apart."""

from integration.postgres import record, send


def differences(database, *uids, url=None):
    return database.rows(f"SELECT * FROM differences('{{{','.join(uids)}}}')", url)


def test_only_what_differs_is_listed(database):
    database.put_run(uid="a", spec={"seed": 1, "model": {"type": "mlp", "hidden": [8, 4]}})
    database.put_run(uid="b", spec={"seed": 1, "model": {"type": "mlp", "hidden": [8], "l2": 0.5}})
    for uid, rate in ("a", "0.1"), ("b", "it's"):
        params = [record("param", name="rate", value=rate), record("param", name="same", value="x")]
        send(database.grant(uid), params)
    assert differences(database, "b", "a", "unknown") == [
        ("spec", "spec.model.hidden", "b", "[8]"),
        ("spec", "spec.model.hidden", "a", "[8, 4]"),
        ("spec", "spec.model.l2", "b", "0.5"),
        ("spec", "spec.model.l2", "a", ""),
        ("param", "rate", "b", "it's"),
        ("param", "rate", "a", "0.1"),
    ]
    assert differences(database, "a") == []


def test_a_reader_compares_only_what_it_may_see(database):
    for seed, (uid, namespace) in enumerate([("c", "ours"), ("d", "ours"), ("e", "theirs")]):
        database.put_run(uid=uid, namespace=namespace, spec={"seed": seed})
    found = differences(database, "c", "d", "e", url=database.reader("ours", "ours"))
    assert found == [("spec", "spec.seed", "c", "0"), ("spec", "spec.seed", "d", "1")]
