"""The start of every script that runs Salt's code for a Go master. The script ends with a call of serve.

The first message has the master's options. This process then loads Salt and
never sees a request: a fresh fork reads each one, answers it and exits. All
that a fork hands back is the code that it has compiled from files.
"""

import sys

sys.path[:] = [p for p in sys.path if p]  # never import from the working folder

import collections
import contextlib
import functools
import gc
import importlib.machinery
import json
import logging
import marshal
import os
import socket
import struct
import traceback

# Salt's modules and the commands of templates must not touch the two pipes.
requests, replies = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)

import salt.config
import salt.loader.lazy
import salt.payload
import salt.utils.entrypoints

MAX_CODES = 10000
codes = collections.ChainMap({}, {})  # what this fork has compiled, and what earlier ones have


def read(pipe, size):
    data = bytearray()
    while len(data) < size:
        more = pipe.read(size - len(data))
        if not more:
            sys.exit("the master or a fork has gone")
        data += more
    return bytes(data)


def receive(pipe=requests):
    return read(pipe, struct.unpack(">I", read(pipe, 4))[0])


def send(data, pipe=replies):
    pipe.write(struct.pack(">I", len(data)) + data)
    pipe.flush()


class Errors(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.lines, self.count = [], 0

    def emit(self, record):
        self.count += 1
        if len(self.lines) < 100:
            self.lines.append(record.getMessage()[:8192])


def master_options(start):
    options = start["options"]
    options.setdefault("id", socket.gethostname() + "_master")
    options.pop("saltwire", None)
    if "conf_file" not in options:  # Salt's clients read the file again
        options.setdefault("root_dir", start["scratch"])
        options.setdefault("cachedir", os.path.join(start["scratch"], "cache"))
        options["conf_file"] = os.path.join(start["scratch"], "master")
        with open(options["conf_file"], "w", encoding="utf-8") as file:
            json.dump(options, file, default=str, ensure_ascii=False)
    opts = salt.config.apply_master_config(options)
    salt.config.apply_sdb(opts)
    opts["__cli"] = "salt-master"
    # Otherwise Salt takes this folder from the grains, where a minion could put it.
    if not opts.get("gpg_keydir"):
        opts["gpg_keydir"] = os.path.join(opts.get("config_dir") or os.path.dirname(opts["conf_file"]), "gpgkeys")
    return opts


def remember_module_files():
    """Spares each request the search for Salt's modules, until their folders change."""
    loader = salt.loader.lazy.LazyLoader
    search, known = loader._refresh_file_mapping, {}

    def changed(folder):
        try:
            return os.stat(folder).st_mtime_ns
        except OSError:
            return None

    def refresh(self):
        key = (self.tag, tuple((d, changed(d)) for d in self.module_dirs))
        if key not in known:
            search(self)
            known[key] = (self.file_mapping, self.suffix_map, self.suffix_order)
        self.file_mapping, self.suffix_map, self.suffix_order = (x.copy() for x in known[key])

    loader._refresh_file_mapping = refresh
    find = salt.utils.entrypoints.iter_entry_points
    salt.utils.entrypoints.iter_entry_points = functools.cache(lambda *a, **k: list(find(*a, **k)))


def remember_module_code():
    loader = importlib.machinery.SourceFileLoader
    load = loader.get_code

    def get_code(self, name):
        info = os.stat(self.path)
        key = (self.path, info.st_ctime_ns, info.st_size)
        if key not in codes:
            codes[key] = load(self, name)
        return codes[key]

    loader.get_code = get_code


def skip_counting_options():
    """Salt 3008 counts all options whenever a loader asks whether there are any."""
    options = getattr(sys.modules.get("salt.utils.optsdict"), "OptsDict", None)
    if options and not hasattr(options, "__bool__"):
        options.__bool__ = lambda self: "id" in self or len(self) > 0


def git_entries(opts):
    return [source["git"] for source in opts["ext_pillar"] or [] if isinstance(source, dict) and "git" in source]


def use_checkouts(find):
    """Has git_pillar read the master's checkouts, where it would fetch its own. See Checkout in package pillar."""
    import salt.utils.gitfs

    class Checkouts:
        def __init__(self, opts, remotes=(), *args, **kwargs):
            self.opts, self.remotes = opts, list(remotes or ())

        def fetch_remotes(self):
            pass

        def checkout(self):
            entry = [each if isinstance(each, list) else [each] for each in git_entries(self.opts)].index(self.remotes)
            found = find(entry=entry, saltenv=self.opts.get("saltenv") or "", pillarenv=self.opts.get("pillarenv") or "")
            self.pillar_dirs = {each["dir"]: each["env"] for each in found}
            self.pillar_linked_dirs = [each["dir"] for each in found if each["mounted"]]

    salt.utils.gitfs.GitPillar = Checkouts


def reply(value):
    send(salt.payload.dumps(value, use_bin_type=True))


def serve_one(answer, opts, errors):
    """Has a fork answer the next request. Returns the modules and the code that it needed."""
    gc.freeze()  # keeps the pages shared with the fork
    news, report = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            before = set(sys.modules)
            answer(opts, errors)
            modules = [n for n in sys.modules if n not in before and n.startswith("salt.utils.")]
            send(marshal.dumps((modules, codes.maps[0])), os.fdopen(report, "wb"))
        finally:
            os._exit(0)
    os.close(report)
    with os.fdopen(news, "rb", 0) as pipe:
        learned = marshal.loads(receive(pipe))
    os.waitpid(child, 0)
    return learned


def serve(warm_up, answer):
    """Calls warm_up(opts) once, and answer(opts, errors) in a fork for each request."""
    errors = Errors()
    logging.root.handlers[:] = [errors]
    logging.root.setLevel(logging.ERROR)
    opts = master_options(salt.payload.loads(receive()))
    remember_module_files()
    remember_module_code()
    warm_up(opts)
    skip_counting_options()
    send(salt.payload.dumps({}))
    fresh, known = codes.maps
    while True:
        errors.lines.clear()
        if len(known) > MAX_CODES:
            known.clear()
        known.update(fresh)
        fresh.clear()
        modules, compiled = serve_one(answer, opts, errors)
        known.update(compiled)
        for name in modules:
            with contextlib.suppress(Exception):  # the request that needs it reports the fault
                importlib.import_module(name)

