"""Which of a Kustomization's dependencies hold it back."""

from kustos.api.errors import InvalidExpression
from kustos.api.extensions import Requirement, is_pinned
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import Reason
from kustos.api.refs import ObjectRef
from kustos.diagnose import advice
from kustos.diagnose.findings import Finding, Lead, ref_of
from kustos.diagnose.objects import KUSTOMIZATION_KIND, observe
from kustos.diagnose.reader import Reader, as_kustomization
from kustos.diagnose.sources import read_source
from kustos.diagnose.summary import Phase, summarize
from kustos.diagnose.unhealthy import leads_from
from kustos.health import EvaluationError, Expression, State
from kustos.health.view import View
from kustos.kube.errors import KubeError

_UNREADABLE = "This command could not read it, so it may or may not be the cause."


async def unmet_dependencies(reader: Reader, ks: Kustomization) -> list[Lead | Kustomization]:
    leads = []
    for dependency, key in zip(ks.spec.depends_on, ks.dependency_keys, strict=True):
        try:
            lead = await _unmet(reader, ks, key, dependency.ready_expr)
        except KubeError as error:
            lead = Lead(Finding.about(ObjectRef(*key, *KUSTOMIZATION_KIND), State.UNKNOWN, str(error), _UNREADABLE))
        if lead:
            leads.append(lead)
    return leads


async def _unmet(reader: Reader, ks: Kustomization, key: Key, ready_expr: str) -> Lead | Kustomization | None:
    obj = await reader.kustomization_json(key)
    if obj is None:
        text = f"Create it, or take it out of spec.dependsOn of {ks.key}."
        return Lead(Finding.about(ObjectRef(*key, *KUSTOMIZATION_KIND), State.NOT_FOUND, "it does not exist", text))
    dependency = as_kustomization(obj)
    settled = summarize(dependency).phase is Phase.READY
    if ready_expr:
        finding = await _against_expression(reader, ks, ref_of(dependency), obj, ready_expr)
        return Lead(finding, [] if settled else [dependency]) if finding else None
    if not dependency.is_ready:
        return dependency
    if dependency.source_key != ks.source_key or is_pinned(dependency):
        return None
    source = await read_source(reader, *ks.source_key)
    revision = View(source or {}).text("status.artifact.revision")
    if not revision or revision == dependency.status.last_applied_revision:
        return None
    if not settled:
        return dependency
    message = f"it is at {dependency.status.last_applied_revision}, and the source that they share is at {revision}"
    text = f"It should catch up by itself. To hurry it: {advice.kustos_command('reconcile', key)}"
    finding = Finding.about(ref_of(dependency), Phase.PROGRESSING, message, text)
    finding.passing = True
    return Lead(finding)


async def unmet_requirement(reader: Reader, ks: Kustomization, requirement: Requirement) -> list[Lead | Kustomization]:
    """Returns what keeps an entry of `kustos/depends-on` from being ready."""
    ref, obj = requirement.ref, None
    try:
        target = await reader.target_of(ks)
        resource = await target.cluster.discovery.find(ref.group, ref.kind, requirement.version)
        ref = ref._replace(namespace=(ref.namespace or ks.key.namespace) if resource.namespaced else "")
        if requirement.ready_expr:
            obj = await target.find(resource, ref.key)
    except KubeError:
        pass  # Observing it meets the same error, and reports it.
    if obj is not None:
        finding = await _against_expression(reader, ks, ref, obj, requirement.ready_expr)
        return [Lead(finding)] if finding else []
    observed = await observe(reader, ks, {ref: requirement.version})
    return await leads_from(reader, ks, [each for each in observed if not each.healthy])


async def _against_expression(
    reader: Reader, ks: Kustomization, ref: ObjectRef, obj: Json, source: str
) -> Finding | None:
    values = {"self": await reader.kustomization_json(ks.key), "dep": obj}
    message = f"the readyExpr is false: {source.strip()}"
    try:
        if Expression(source, tuple(values)).evaluate(values):
            return None
    except (InvalidExpression, EvaluationError) as error:
        # The cause can quote a value.
        message = f"the readyExpr fails: {source.strip()}" if ref.kind == "Secret" else str(error)
    text = f"Compare the readyExpr of {ks.key} with the object: {advice.kubectl_describe(ref)}"
    return Finding.about(ref, Phase.WAITING, message, text, reason=Reason.DEPENDENCY_NOT_READY)
