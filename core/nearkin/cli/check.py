"""``nearkin check``."""

from nearkin import registry, testing
from nearkin.cli.printing import Report
from nearkin.errors import InputError, PluginError, suggest


def check(name: str, /, *, kind: str | None = None) -> Report:
    """Run the conformance kit, and say what to mend. The exit status is 1 if a check fails.

    Parameters
    ----------
    name
        An installed method, step, command or type; or a plugin or package, for all that it offers.
    kind
        Only this kind, such as graph_matchers.
    """
    plugins = registry.current()
    known = [
        (its_kind, method, plugins.origin(method))
        for its_kind in ([kind] if kind else registry.KINDS)
        for method in plugins.entries(its_kind).values()
    ]
    chosen = [
        (k, m.name) for k, m, origin in known if name in (m.name, origin.plugin, origin.package)
    ]
    if not chosen:
        for failure in plugins.failures:
            if name in (failure.origin.plugin, failure.origin.package, *failure.names):
                raise PluginError(str(failure))
        raise InputError(
            f"no method is called {name!r}; {suggest(name, {m.name for _, m, _ in known})}"
        )
    results, lines = [], []
    for its_kind, method in chosen:
        failed = testing.failures(its_kind, method)
        lines.append(f"{its_kind}: {method}")
        for rule in testing.checks(its_kind):
            results.append(
                {"kind": its_kind, "method": method, "check": rule, "fault": failed.get(rule)}
            )
            lines.append(
                f"  FAILED {rule}: {failed[rule]}" if rule in failed else f"  passed {rule}"
            )
    return Report(results, "\n".join(lines), int(any(result["fault"] for result in results)))
