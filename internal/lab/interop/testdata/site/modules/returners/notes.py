import os


def _write(name, line):
    with open(os.path.join(__opts__["notes_dir"], name + ".note"), "a") as file:
        file.write(line + "\n")


def event_return(events):
    for event in events:
        _write("events", event["tag"])


def save_load(jid, load, minions=None):
    _write("jobs", f"{jid} {load.get('fun')} {minions}")


def prep_jid(nocache=False, passed_jid=None):
    return passed_jid


def get_load(jid):
    return {}


def returner(ret):
    if os.path.exists(os.path.join(__opts__["notes_dir"], "down")):
        raise ConnectionError("the database is away")
    _write("returns", f"{ret['jid']} {ret['id']} {ret['return']}")
