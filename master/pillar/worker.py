"""Runs Salt's pillar compiler for a Go master.

The first message has the master's options. This process then loads Salt and
never sees a request: a fresh fork reads each one, answers it and exits. All
that a fork hands back is the code that it has compiled from files.
"""

import sys

sys.path[:] = [p for p in sys.path if p]  # never import from the working folder

import collections
import contextlib
import copy
import functools
import gc
import importlib.machinery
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

import jinja2.nodes
import salt.config
import salt.loader.lazy
import salt.payload
import salt.pillar
import salt.template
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
    if "conf_file" not in options:
        options.setdefault("root_dir", start["scratch"])
    # Neither bears on pillar, and Salt refuses values of them that only this master knows.
    for name in ("ssl", "saltwire"):
        options.pop(name, None)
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


def has_constant_filter(template):
    """Jinja runs such a filter while compiling, so a random value would become every minion's."""
    nodes = jinja2.nodes
    for node in template.find_all((nodes.Filter, nodes.Test)):
        while isinstance(node, (nodes.Filter, nodes.Test, nodes.Getattr, nodes.Getitem)):
            node = node.node
        if not isinstance(node, (nodes.Name, nodes.Call)):
            return True
    return False


def remember_template_code():
    compile_source, compile_file, texts = jinja2.Environment.compile, salt.pillar.compile_template, set()
    settings = """block_start_string block_end_string variable_start_string variable_end_string
        comment_start_string comment_end_string line_statement_prefix line_comment_prefix trim_blocks
        lstrip_blocks newline_sequence keep_trailing_newline autoescape optimized""".split()

    def note_file(path, *args, **kwargs):
        if path:
            with open(path, encoding="utf-8", errors="replace", newline="") as file:
                texts.add(file.read())
        return compile_file(path, *args, **kwargs)

    def compile_once(env, source, name=None, filename=None, *args, **kwargs):
        if args or kwargs or not (filename or source in texts):
            return compile_source(env, source, name, filename, *args, **kwargs)
        key = (source, name, filename, repr([type(env), sorted(env.extensions)] + [getattr(env, s) for s in settings]))
        code = codes.get(key) or compile_source(env, source, name, filename)
        if key not in codes:
            codes[key] = None if has_constant_filter(env.parse(source, name, filename)) else code
        return code

    salt.pillar.compile_template, jinja2.Environment.compile = note_file, compile_once


def copy_maps_quickly():
    """Salt copies the whole pillar for each file that it merges, by Python's slowest route."""
    scalars = {str, int, float, bool, type(None)}

    def copy_map(source, memo):
        result = memo[id(source)] = type(source)()
        for key, value in source.items():
            result[key] = value if type(value) in scalars else copy.deepcopy(value, memo)
        return result

    ordered = [collections.OrderedDict, *collections.OrderedDict.__subclasses__()]
    for kind in ordered + [sub for kind in ordered for sub in kind.__subclasses__()]:
        if kind.__name__ in ("OrderedDict", "HashableOrderedDict"):
            copy._deepcopy_dispatch[kind] = copy_map


def skip_counting_options():
    """Salt 3008 counts all options whenever a loader asks whether there are any."""
    options = getattr(sys.modules.get("salt.utils.optsdict"), "OptsDict", None)
    if options and not hasattr(options, "__bool__"):
        options.__bool__ = lambda self: "id" in self or len(self) > 0


def warm_up(opts):
    """Loads what every request needs, without running any of the operator's files."""
    pillar = salt.pillar.Pillar(opts, {"id": "-"}, "-", None)
    pillar.top_matches({"base": {"G@a:b or L@c or E@d or e*": []}})
    salt.template.compile_template_str("a: {{ 1 }}", pillar.rend, "jinja|yaml", [], [])


def function_of_master(name):
    def call(*args, **kwargs):
        send(salt.payload.dumps({"call": name, "args": args, "kwargs": kwargs}, use_bin_type=True))
        return salt.payload.loads(receive())["result"]  # the master knows why there is none

    return call


def compile_pillar(opts, request, errors):
    compiler = salt.pillar.Pillar(
        opts,
        request["grains"],
        request["id"],
        request["saltenv"] or None,
        pillar_override=request["override"],
        pillarenv=request["pillarenv"] or None,
        extra_minion_data=request["extra"],
    )
    if request["override"]:
        request["override"].pop("_errors", None)
    for name in request["functions"]:
        compiler.functions[name] = function_of_master(name)
        compiler.functions.loaded_modules.add(name.partition(".")[0])
    find_matches, complaints = compiler.top_matches, []

    def top_matches(*args, **kwargs):
        before = errors.count
        matches = find_matches(*args, **kwargs)
        complaints.append(errors.count - before)
        return matches

    compiler.top_matches = top_matches
    pillar = compiler.compile_pillar()
    # Salt only logs a target that it cannot judge, and takes it for false.
    if any(complaints):
        pillar.setdefault("_errors", []).append("A target of the top file is malformed. Please see master log for details.")
    # Salt only logs a source that it lacks, and sends the rest as if it were whole.
    for source in opts["ext_pillar"] or []:
        for name in source if isinstance(source, dict) else []:
            if name not in compiler.ext_pillars and name not in opts.get("exclude_ext_pillar", []):
                pillar.setdefault("_errors", []).append(f"ext_pillar {name} is not available")
    return pillar


def answer(opts, errors):
    request = receive()
    try:
        pillar = compile_pillar(opts, salt.payload.loads(request), errors)
        send(salt.payload.dumps({"pillar": pillar, "log": errors.lines}, use_bin_type=True))
    except Exception as error:
        passing = isinstance(error, (OSError, MemoryError)) and not isinstance(error, PermissionError)
        send(salt.payload.dumps({"error": traceback.format_exc(-3), "passing": passing, "log": errors.lines}))


def serve_one(opts, errors):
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


def serve():
    errors = Errors()
    logging.root.handlers[:] = [errors]
    logging.root.setLevel(logging.ERROR)
    opts = master_options(salt.payload.loads(receive()))
    remember_module_files()
    remember_module_code()
    remember_template_code()
    warm_up(opts)
    copy_maps_quickly()
    skip_counting_options()
    send(salt.payload.dumps({}))
    fresh, known = codes.maps
    while True:
        errors.lines.clear()
        if len(known) > MAX_CODES:
            known.clear()
        known.update(fresh)
        fresh.clear()
        modules, compiled = serve_one(opts, errors)
        known.update(compiled)
        for name in modules:
            with contextlib.suppress(Exception):  # the request that needs it reports the fault
                importlib.import_module(name)


serve()
