"""Runs Salt's pillar compiler for a Go master.

The first message has the master's options. This process then loads Salt and
never sees a request: a fresh fork reads each one, answers it and exits.
"""

import sys

sys.path[:] = [p for p in sys.path if p]  # never import from the working folder

import functools
import gc
import importlib
import logging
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
import salt.pillar
import salt.template
import salt.utils.entrypoints


def read(size):
    data = bytearray()
    while len(data) < size:
        more = requests.read(size - len(data))
        if not more:
            os._exit(1)
        data += more
    return bytes(data)


def receive():
    return read(struct.unpack(">I", read(4))[0])


def send(data):
    replies.write(struct.pack(">I", len(data)) + data)
    replies.flush()


class Errors(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.lines = []

    def emit(self, record):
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


def warm_up(opts):
    """Loads what every request needs, without running any of the operator's files."""
    pillar = salt.pillar.Pillar(opts, {"id": "-"}, "-", None)
    pillar.top_matches({"base": {"G@a:b or L@c or E@d or e*": []}})
    salt.template.compile_template_str("a: {{ 1 }}", pillar.rend, "jinja|yaml", [], [])


def compile_pillar(opts, request):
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
    pillar = compiler.compile_pillar()
    # Salt only logs a source that it lacks, and sends the rest as if it were whole.
    for source in opts["ext_pillar"] or []:
        for name in source if isinstance(source, dict) else []:
            if name not in compiler.ext_pillars and name not in opts.get("exclude_ext_pillar", []):
                pillar.setdefault("_errors", []).append(f"ext_pillar {name} is not available")
    return pillar


def answer(opts, errors):
    request = receive()
    try:
        pillar = compile_pillar(opts, salt.payload.loads(request))
        send(salt.payload.dumps({"pillar": pillar, "log": errors.lines}, use_bin_type=True))
    except Exception:
        send(salt.payload.dumps({"error": traceback.format_exc(-3), "log": errors.lines}))


def import_all(names):
    for name in names:
        try:
            importlib.import_module(name)
        except Exception:
            pass  # the request that needs it reports the fault


def serve():
    errors = Errors()
    logging.root.handlers[:] = [errors]
    logging.root.setLevel(logging.ERROR)
    opts = master_options(salt.payload.loads(receive()))
    remember_module_files()
    warm_up(opts)
    send(salt.payload.dumps({}))
    errors.lines.clear()
    while True:
        gc.freeze()  # keeps the pages shared with the forks
        news, report = os.pipe()
        child = os.fork()
        if child == 0:
            status = 1
            try:
                before = set(sys.modules)
                answer(opts, errors)
                # Salt's own libraries that this request needed are loaded once for those to come.
                names = [n for n in sys.modules if n not in before and n.startswith("salt.utils.")]
                os.write(report, " ".join(names).encode()[:4096])
                status = 0
            finally:
                os._exit(status)
        os.close(report)
        if os.waitpid(child, 0)[1] != 0:
            sys.exit("the process that compiled the pillar was killed, or exited")
        os.set_blocking(news, False)
        with os.fdopen(news, "rb", 0) as names:
            import_all((names.read(4096) or b"").decode().split())


serve()
