def auth(username, password):
    return password == "sesame"


def groups(username, **kwargs):
    return ["readers"] if username == "bob" else []
