def top(opts, grains, **kwargs):
    return {"base": ["web"]} if opts["id"] == "web1" and grains["kernel"] else {}
