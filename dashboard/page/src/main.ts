document.body.append("Lockstep");
