# Runs Salt's pillar compiler. It follows the script of package saltworker.

import copy

import jinja2.nodes
import salt.pillar
import salt.template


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


def warm_up(opts):
    """Loads what every request needs, without running any of the operator's files."""
    remember_template_code()
    pillar = salt.pillar.Pillar(opts, {"id": "-"}, "-", None)
    pillar.top_matches({"base": {"G@a:b or L@c or E@d or e*": []}})
    salt.template.compile_template_str("a: {{ 1 }}", pillar.rend, "jinja|yaml", [], [])
    copy_maps_quickly()


def function_of_master(name):
    def call(*args, **kwargs):
        send(salt.payload.dumps({"call": name, "args": args, "kwargs": kwargs}, use_bin_type=True))
        return salt.payload.loads(receive())["result"]  # the master knows why there is none

    return call


def compile_pillar(opts, request, errors):
    if request["git"]:
        added = range(len(git_entries(opts)), len(request["git"]))
        opts["ext_pillar"] = [*(opts["ext_pillar"] or []), *({"git": [entry]} for entry in added)]
        use_checkouts(lambda entry, **_: request["git"][entry])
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


serve(warm_up, answer)
