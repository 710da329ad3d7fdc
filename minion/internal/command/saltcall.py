"""An executor for salt-call that runs a function as a minion runs a job.

The request comes as msgpack on standard input, and the outcome goes as msgpack to the file that it names.
On its own, salt-call would give the job a jid of its own, read words as YAML, and print bytes as text.
"""
import os
import sys
import traceback
import types

import salt.exceptions
import salt.minion
import salt.payload
import salt.utils.functools


def execute(opts, data, func, args, kwargs):
    request = salt.payload.loads(sys.stdin.buffer.read())
    # A daemon that the function starts must not keep the minion's pipes open.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    fun = data["fun"]
    try:
        value = run(opts, fun, func, kwargs, request)
        outcome = {"value": value, "retcode": __context__.get("retcode", 0), "out": getattr(func, "__outputter__", None)}
    except salt.exceptions.CommandNotFoundError as error:
        outcome = {"error": f"Command required for '{fun}' not found: {error}"}
    except salt.exceptions.CommandExecutionError as error:
        outcome = {"error": f"ERROR: {error}"}
    except (salt.exceptions.SaltInvocationError, salt.exceptions.SaltClientError) as error:
        outcome = {"error": f"ERROR executing '{fun}': {error}"}
    except TypeError as error:
        outcome = {"error": f"Passed invalid arguments to {fun}: {error}\n{func.__doc__ or ''}"}
    except Exception:
        outcome = {"error": "The minion function caused an exception: " + traceback.format_exc()}
    packed = salt.payload.dumps(outcome)
    with open(request["file"], "wb") as file:
        file.write(packed)
    return True


def run(opts, fun, func, own, request):
    # salt-call has loaded a pillar of its own, which may have failed.
    for rule in request["filters"] or []:
        if __salt__["config.get"](rule["name"]) != rule["globs"]:
            raise salt.exceptions.CommandExecutionError(
                f"salt-call does not find the minion's {rule['name']}; mend the pillar, and run saltutil.refresh_pillar"
            )
    job = request["job"]
    if request["verbatim"] and not job:
        return salt.utils.functools.call_function(func, *request["positional"], **request["keywords"])
    if request["verbatim"]:
        args = request["positional"]
        kwargs = salt.minion.load_args_and_kwargs(func, [dict(request["keywords"], __kwarg__=True)], job)[1]
    else:
        args, kwargs = salt.minion.load_args_and_kwargs(func, request["args"], job)
    if not job:
        kwargs.update(own)
    elif "__pub_jid" in own:
        # State runs learn of each other from these files.
        running = {"fun": fun, "pid": os.getpid(), "jid": job["jid"], "tgt": job.get("tgt")}
        path = os.path.join(opts["cachedir"], "proc", own["__pub_jid"])
        draft = os.path.join(opts["cachedir"], "proc." + own["__pub_jid"])
        with open(draft, "wb") as file:
            file.write(salt.payload.dumps(running))
        os.replace(draft, path)
    # With True, a state run that has to wait is left in a folder for Salt's own daemon. With a number it waits here.
    if fun.startswith("state.") and "__pub_jid" in own:
        queue = kwargs.get("queue")
        if queue is True or queue is None and fun in QUEUED and __salt__["config.option"]("state_queue", False) is True:
            kwargs["queue"] = sys.maxsize
    value = func(*args, **kwargs)
    return gather(value) if isinstance(value, types.GeneratorType) else value


QUEUED = {"state." + name for name in "apply test highstate sls sls_id top single high low template template_str".split()}


def gather(parts):
    parts = list(parts)
    if all(isinstance(part, dict) for part in parts):
        return {key: value for part in parts for key, value in part.items()}
    return parts
