"""Objects whose CRD or Namespace can come only after their own Kustomization has been applied.

One refused object stops a whole Kustomization, so no retry ends this. The rehearsal goes object by object, and would
not notice.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from kustos.api.refs import KUSTOMIZATION_KIND
from kustos.apply.contents import Container, containers_of
from kustos.check.items import Item, needs_of
from kustos.check.surroundings import ALWAYS_THERE, provided_by
from kustos.check.verdict import Outcome, Verdict
from kustos.diff.repository.unit import Unit


def deadlocks(
    units: Sequence[Unit], items: Sequence[Item], present: Collection[Container | None], outcome: Outcome
) -> Iterator[tuple[Item, Verdict]]:
    """Yields the objects whose Namespace or CRD can be applied only after them.

    `present` has the namespaces and kinds that the cluster is known to have already.
    """
    providers: defaultdict[Container, list[Item]] = defaultdict(list)
    for item in items:
        provided = provided_by(item.body)
        if provided and provided not in present and provided not in (*ALWAYS_THERE, KUSTOMIZATION_KIND):
            providers[provided].append(item)
    needs = needs_of(units)

    @functools.cache
    def awaited_by(unit: Unit) -> set[Unit]:
        found = list(needs[unit])
        for each in found:
            found += [other for other in needs[each] if other not in found]
        return set(found) - {unit}

    def comes_after(provider: Item, unit: Unit) -> bool:
        return unit in awaited_by(provider.unit) or (provider.unit is unit and provider.release is not None)

    said = set()
    for item in (each for each in items if not (each.release or each.is_ignored)):
        for needed in containers_of(item.ref):
            sources = providers.get(needed)
            if sources and (item.unit, needed) not in said and all(comes_after(each, item.unit) for each in sources):
                said.add((item.unit, needed))
                source = (sources[0].release or sources[0].unit).title
                what = "namespace" if isinstance(needed, str) else "CRD"
                text = f"its {what} comes from {source}, which waits for this Kustomization"
                yield item, Verdict(outcome, "deadlock", f"{text}; a cluster that lacks the {what} applies neither")
