"""Print a figure beside its target."""


def verdict(what, figure, target, met):
    print(f"{what}: {figure}; target {target}: {'met' if met else 'MISSED'}", flush=True)
    return met


def with_interval(ratio):
    return f"{ratio.value:.3f}" + ("" if ratio.low is None else f" ({ratio.low:.3f} to {ratio.high:.3f})")
