# Runs a site's plug-ins. It follows the script of package saltworker, and workers.go adds the call of serve.

import inspect
import select
import signal
import threading
import time

import salt.exceptions
import salt.fileserver
import salt.loader
import salt.minion
import salt.runner
import salt.utils.args
import salt.utils.dictupdate
import salt.utils.event
import salt.utils.jid
import salt.utils.reactor
import salt.utils.schedule
import salt.wheel

# Errors that come from the call itself, and so would come again.
LASTING = (TypeError, ValueError, KeyError, AttributeError, salt.exceptions.SaltInvocationError)
# Salt has these runners too, but they must reach the repositories that the master has fetched.
MASTERS_OWN = {"fileserver.update", "git_pillar.update"}

operations = {}
master_socket = None


def operation(function):
    operations[function.__name__] = function
    return function


def ask(**question):
    """Asks the Go master; see callbacks.go."""
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(master_socket)
        link.sendall(salt.payload.dumps(question, use_bin_type=True))
        link.shutdown(socket.SHUT_WR)
        with link.makefile("rb") as pipe:
            data = pipe.read()
    found = salt.payload.loads(data)
    if "error" in found:
        raise salt.exceptions.CommandExecutionError(found["error"])
    return found["result"]


def use_the_masters_files():
    """Whatever serves salt:// to minions serves it to orchestrations too."""
    channel = salt.fileserver.FSChan
    fields = ("cmd", "path", "saltenv", "loc", "prefix")

    def start(self, opts, **kwargs):
        self.opts, self.kwargs = opts, kwargs

    def send_load(self, load, *args, **kwargs):
        if load["cmd"] == "_master_tops":
            return {}
        return ask(**{name: load[name] for name in fields if name in load})

    channel.__init__, channel.send = start, send_load


def use_the_masters_runners():
    load = salt.loader.runner

    def stand_in(name):
        def call(*args, **kwargs):
            keywords = {key: value for key, value in kwargs.items() if not key.startswith("__")}
            known = call.__globals__  # where Salt puts these for each runner
            return ask(cmd="runner", fun=name, arg=args, kwarg=keywords, jid=known.get("__jid__", ""), user=known.get("__user__", ""))

        return call

    def runner(*args, **kwargs):
        loader = load(*args, **kwargs)
        for name in ask(cmd="runners") or []:
            module = name.partition(".")[0]
            if "." in name and (name in MASTERS_OWN or module not in loader.file_mapping):
                name in loader  # loads Salt's own first, or that would replace ours later
                loader[name] = stand_in(name)
        return loader

    salt.loader.runner = runner


def warm_up(opts):
    global master_socket
    master_socket = opts.get("saltwire_callbacks")
    if master_socket:
        use_the_masters_files()
        use_the_masters_runners()
        if git_entries(opts):
            use_checkouts(functools.partial(ask, cmd="checkouts"))
    for module in "salt.client salt.state salt.pillar salt.utils.minions salt.utils.master".split():
        importlib.import_module(module)


@operation
def find(opts, needs):
    """Returns, by kind, the functions of the named plug-ins that Salt can load."""
    logging.root.handlers[:] = [logging.NullHandler()]  # the master names what is missing
    opts["grains"] = salt.loader.grains(opts)
    utils = salt.loader.utils(opts)
    functions = salt.loader.minion_mods(opts, utils=utils)
    loaders = {
        "auth": lambda: salt.loader.auth(opts),
        "returners": lambda: salt.loader.returners(opts, functions),
        "tops": lambda: salt.loader.tops(opts),
        "engines": lambda: salt.loader.engines(opts, functions, salt.loader.runner(opts, utils=utils), utils),
    }
    found = collections.defaultdict(list)
    for kind, name in needs:
        if kind:
            loader, module = loaders[kind](), name.partition(".")[0]
            if kind == "tops":  # its names lack the function
                found[kind] += [each + ".top" for each in loader]
            else:
                found[kind] += [each for each in (name, module + ".acl", module + ".process_acl") if each in loader]
    return dict(found)


@operation
def command(opts, wheel, fun, arg, kwarg, jid, user):
    """Returns None if there is no such function. The master fires the two events, and stores the result."""
    kind, tag = (salt.wheel.WheelClient, f"salt/wheel/{jid}") if wheel else (salt.runner.RunnerClient, f"salt/run/{jid}")
    client = type("Client", (kind,), {"store_job": False})(opts)
    if fun not in client.functions:
        return None
    fire = salt.utils.event.NamespacedEvent.fire_event

    def fire_others(self, data, name):
        if self.base != tag or name not in ("new", "ret"):
            fire(self, data, name)

    salt.utils.event.NamespacedEvent.fire_event = fire_others
    low = {"arg": arg, "kwarg": kwarg, "__jid__": jid, "__tag__": tag, "__user__": user}
    outcome = client.low(fun, low, print_event=False, full_return=True)
    misused = isinstance(outcome["return"], str) and outcome["return"].startswith("\nPassed invalid arguments: ")
    return {"return": outcome["return"], "success": bool(outcome["success"]) and not misused}


def call_login(function, load):
    takes_any = salt.utils.args.get_function_argspec(function).keywords
    call = salt.utils.args.format_call(function, load, expected_extra_kws=["eauth"] if takes_any else list(load))
    return function(*call["args"], **call["kwargs"])


@operation
def login(opts, load):
    """Returns the user's groups, or None for a wrong password."""
    logins, name = salt.loader.auth(opts), load["eauth"]
    load.setdefault("password", "")
    if not call_login(logins[name + ".auth"], load):
        return None
    return list(name + ".groups" in logins and call_login(logins[name + ".groups"], load) or [])


@operation
def rights(opts, module, load):
    try:
        return call_login(salt.loader.auth(opts)[module + ".acl"], load)
    except (KeyError, salt.exceptions.SaltInvocationError):
        if "password" in load:
            raise
        return None  # it needs the password, which a token does not have


@operation
def tops(master_opts, opts):
    functions, found = salt.loader.tops(master_opts), {}
    for name in functions:
        if name in master_opts["master_tops"]:
            found = salt.utils.dictupdate.merge(found, functions[name](opts=opts, grains=opts["grains"]), merge_lists=True)
    return found


class Resident:
    minion = None


def returner_function(opts, name):
    if Resident.minion is None:
        Resident.minion = salt.minion.MasterMinion(opts, states=False, rend=False)
    returners = Resident.minion.returners
    return returners[name] if name in returners else None


@operation
def save_load(opts, returner, jid, load, minions):
    prepare, save = returner_function(opts, returner + ".prep_jid"), returner_function(opts, returner + ".save_load")
    if prepare:
        prepare(nocache=False, passed_jid=jid)
    if "minions" in inspect.signature(getattr(save, "func", save)).parameters:
        save(jid, load, minions=minions)
    else:
        save(jid, load)


@operation
def save_return(opts, returner, load):
    if "fun" not in load and isinstance(load["return"], dict):  # a runner's result
        load.update({name: load["return"][name] for name in ("fun", "user") if name in load["return"]})
    returner_function(opts, returner + ".returner")(load)
    note_end = returner_function(opts, returner + ".update_endtime")
    if note_end and opts.get("job_cache_store_endtime"):
        note_end(load["jid"], salt.utils.jid.jid_to_time(salt.utils.jid.gen_jid(opts)))


@operation
def save_events(opts, returner, events):
    returner_function(opts, returner + ".event_return")(events)


@operation
def reactions(opts, tag, data, files):
    """Renders a reactor's files that need more than the master's own templates can do."""
    reactor = salt.utils.reactor.Reactor(opts)
    return reactor.reactions(tag, data, files)


@operation
def caller(opts, fun, arg, kwarg):
    opts["file_client"] = "local"
    salt.minion.MasterMinion(opts).functions[fun](*arg, **kwarg)


class LogAtOnce(logging.Handler):
    """For an operation that does not end, and so has no reply to carry its log."""

    def emit(self, record):
        with contextlib.suppress(OSError):
            ask(cmd="log", text=self.format(record)[:8192])


@operation
def engine(opts, fun, settings):
    logging.root.handlers[:] = [LogAtOnce(logging.ERROR)]
    opts["grains"] = salt.loader.grains(opts)
    utils = salt.loader.utils(opts)
    engines = salt.loader.engines(opts, salt.loader.minion_mods(opts, utils=utils), salt.loader.runner(opts, utils=utils), utils)
    engines[fun](**settings)


@operation
def schedule(opts):
    logging.root.handlers[:] = [LogAtOnce(logging.ERROR)]
    opts["quiet"] = True
    functions = salt.runner.RunnerClient(opts).functions_dict()
    timetable = salt.utils.schedule.Schedule(opts, functions, returners=salt.loader.returners(opts, {}))
    while True:
        timetable.eval()
        timetable.cleanup_subprocesses()
        time.sleep(1)


def end_with_the_master():
    """The master sends nothing while it waits, so input that ends means that it has gone."""
    watcher = select.poll()
    watcher.register(requests, select.POLLHUP)
    watcher.poll()
    os.killpg(0, signal.SIGKILL)


def answer(opts, errors):
    request = salt.payload.loads(receive())
    if not any(thread.name == "watch" for thread in threading.enumerate()):
        threading.Thread(target=end_with_the_master, name="watch", daemon=True).start()
    try:
        result = operations[request.pop("op")](opts, **request)
        reply({"result": result, "log": errors.lines})
    except (Exception, SystemExit) as error:
        secret = request.get("load", {}).get("password")
        text = traceback.format_exc(-3)
        reply({"error": text.replace(secret, "...") if secret else text, "lasts": isinstance(error, LASTING), "log": errors.lines})


def stay(opts, errors):
    """Answers all requests in one fork."""
    while True:
        errors.lines.clear()
        answer(opts, errors)


