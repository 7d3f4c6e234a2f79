"""Compares what the two controllers left in the cluster after each commit of a history."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.histories.script import Name
from tests.histories.stage import Stage
from tests.support.controller import KUSTOS

MISSING = "FAULT: upstream has it, and kustos does not"
UNEXPLAINED = "FAULT: only kustos has it, and states no reason"
RECREATED = "FAULT: only kustos deleted it and created it again, although it stayed listed"
FAULTS = (MISSING, UNEXPLAINED, RECREATED)


class Difference(NamedTuple):
    verdict: str
    seed: int
    step: int
    name: Name


def play(api, artifact_server, folder, program, scripts):
    """Returns each history's Snapshots, by seed."""
    steps = list(Stage(api, artifact_server, folder, program, scripts).play(random.Random(scripts[0].seed)))
    return {script.seed: [step[script.seed] for step in steps] for script in scripts}


def play_both(api, artifact_server, folder, peer, scripts):
    """Returns the Snapshots of kustos and those of upstream."""
    with ThreadPoolExecutor() as pool:  # Much of the time goes into waits, which can overlap.
        return tuple(pool.map(lambda program: play(api, artifact_server, folder, program, scripts), (KUSTOS, peer)))


def differences(script, ours, theirs):
    """Yields every object that only one controller has, or that only one has recreated."""
    for step, commit in enumerate(script.commits):
        we, they, listed = ours[step], theirs[step], commit.listed()
        verdicts = {name: _only_theirs(script, listed, they, name) for name in _live(they) - _live(we)}
        verdicts |= {name: _only_ours(script, listed, we, name) for name in _live(we) - _live(they)}
        for name in listed & script.commits[step - 1].listed() & _live(we) & _live(they) if step else ():
            by_us, by_them = (_is_new(each[step - 1], each[step], name) for each in (ours, theirs))
            if by_us != by_them:
                verdicts[name] = RECREATED if by_us else "only upstream deleted it and created it again"
        yield from (Difference(verdict, script.seed, step, name) for name, verdict in sorted(verdicts.items()))


def _only_theirs(script, listed, they, name):
    owner = they.objects.get(_owner(they, name))
    if name in listed or _opts_out(script, they, name) or (owner and name in owner.inventory):
        return MISSING
    return "only upstream has it: it is in no source and no inventory"


def _only_ours(script, listed, we, name):
    if name in listed:
        return "only kustos has it: the source lists it"
    if _opts_out(script, we, name):
        return "only kustos has it: it opts out"
    if any(line.startswith(f"{name} ") or line == str(name) for line in we.warnings.splitlines()):
        return "only kustos has it: a warning names it"
    owner = we.objects.get(_owner(we, name))
    if owner is None or name not in owner.inventory:
        return UNEXPLAINED
    if f"{name} is not pruned yet" in owner.deferred:
        return "only kustos has it: PruneDeferred names it"
    if _owner(we, name) not in listed and not owner.terminating:
        parent = we.objects.get(_owner(we, _owner(we, name)))
        if parent and f"{_owner(we, name)} is not pruned yet" in parent.deferred:
            return "only kustos has it: PruneDeferred names its Kustomization"
    return "only kustos has it: its Kustomization is not Ready" if owner.failure else UNEXPLAINED


def _live(snapshot):
    return {name for name, seen in snapshot.objects.items() if not seen.terminating}


def _is_new(before, after, name):
    return name in _live(before) and before.objects[name].uid != after.objects[name].uid


def _owner(snapshot, name):
    return Name("Kustomization", "@", snapshot.objects[name].owner)


def _opts_out(script, snapshot, name):
    return "keep" in name.name or snapshot.objects[name].owner in script.never_pruning


def story(script, ours, theirs):
    """Returns the text of a history: each commit, and what each controller then had."""
    lines = [f"seed {script.seed}"]
    for step, commit in enumerate(script.commits):
        lines.append(f"commit {step}: {', '.join(commit.changes)}")
        for each in commit.folders:
            traits = [each.path, each.account, each.depends_on and f"after {each.depends_on}", each.breakage]
            traits = ", ".join(filter(None, [*traits, "" if each.prune else "prune: false"]))
            lines.append(f"  {each.name} ({traits}): {' '.join(map(str, each.objects))}")
        for who, snapshot in (("kustos", ours[step]), ("upstream", theirs[step])):
            objects = snapshot.objects.items()
            labelled = (f"{name.name}<{seen.owner}{' terminating' * seen.terminating}>" for name, seen in objects)
            lines.append(f"  {who} has {' '.join(labelled)}")
            texts = ((name, text) for name, seen in objects for text in (seen.failure, seen.deferred) if text)
            lines += (f"    {name.name}: {text}" for name, text in texts)
    return "\n".join(lines)
