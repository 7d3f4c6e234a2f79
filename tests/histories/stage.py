"""Plays many histories side by side against one controller, and looks at the cluster after each commit."""

import time
import uuid
from collections import defaultdict
from typing import NamedTuple

from kustos.api.meta import split_api_version
from kustos.api.names import OWNER_NAME, PRUNE_DEFERRED, REQUESTED_AT
from kustos.localcluster.crds import install_crds, schemaless_crd
from kustos.localcluster.errors import RequestFailed
from tests.histories.script import GROUP, INVALID_NAME, KINDS, RUN_LABEL, SEED_LABEL, Name, Printer
from tests.support import manifests
from tests.support.controller import Controller
from tests.support.kustomization import KIND, condition_of
from tests.support.source import Source

# If nothing has changed for this many seconds, a Kustomization that still looks busy is taken as it is.
PATIENCE = 35
MOST_RETRIES = 4


class Seen(NamedTuple):
    """A live object. In the texts, `@` stands for the history's namespace."""

    uid: str
    # The Kustomization that its labels name.
    owner: str
    terminating: bool
    # These three are for a Kustomization: its Names, the message of Ready if that is not true, and of PruneDeferred.
    inventory: frozenset = frozenset()
    failure: str = ""
    deferred: str = ""


class Snapshot(NamedTuple):
    objects: dict
    warnings: str


def install_kinds(api):
    install_crds(api, [schemaless_crd("Widget", GROUP), schemaless_crd("Gadget", GROUP, scope="Cluster")])


class Stage:
    """The controller is a shard that sees only this run, so that one control plane serves run after run."""

    def __init__(self, api, artifact_server, folder, program, scripts):
        self._api, self._server, self._scripts = api, artifact_server, scripts
        self._run = f"h{uuid.uuid4().hex[:6]}"
        self._selector = f"{RUN_LABEL}={self._run}"
        flags = [f"--watch-label-selector={self._selector}", "--requeue-dependency=30s", "--concurrent=4"]
        # Upstream parses a large schema for each build, and would spend most of its time collecting it.
        env = {"GOGC": "1000"}
        self.controller = Controller(folder / self._run, api.plane.controller_kubeconfig, flags, env, program)
        self._sources, self._printers = {}, {}

    def play(self, random):
        """Yields a Snapshot by seed after each commit. `random` places the restarts, which all histories share."""
        try:
            self.controller.start()
            for script in self._scripts:
                self._set_up(script)
            for step in range(len(self._scripts[0].commits)):
                # It is killed amid the commits: some histories are then at work, and others have yet to begin.
                restart_after = random.choice(self._scripts) if step else None
                for script in self._scripts:
                    self._sources[script.seed].commit(self._printers[script.seed].files(script.commits[step]))
                    if script is restart_after:
                        time.sleep(random.uniform(0, 0.5))
                        self.controller.restart()
                yield self._settle()
        finally:
            self.controller.kill()

    def _home(self, seed):
        return f"{self._run}-{seed}x"

    def _set_up(self, script):
        home, labels = self._home(script.seed), {RUN_LABEL: self._run, SEED_LABEL: str(script.seed)}
        self._api.create(manifests.namespace(home))
        self._printers[script.seed] = printer = Printer(home, labels)
        self._sources[script.seed] = Source(self._api, self._server, "GitRepository", "repo", home, labels)
        self._api.create(printer.kustomization(script.commits[0].folders[0]))

    def _settle(self):
        """Waits for the commits to take effect. Requests stand in for retries and intervals, where one could help."""
        before = {}
        for _ in range(MOST_RETRIES):
            kustomizations, snapshots = self._wait(), self._look()
            progress = self._progress(kustomizations)
            moving = (ks for ks in kustomizations if progress[_seed(ks)] != before.get(_seed(ks)))
            if not (due := [ks for ks in moving if _may_gain_by_retry(ks, snapshots[_seed(ks)])]):
                return snapshots
            for ks in due:
                self._request(ks["metadata"])
            before = progress
        self._wait()
        return self._look()

    def _request(self, metadata):
        patch = {"metadata": {"annotations": {REQUESTED_AT: uuid.uuid4().hex}}}
        try:
            self._api.patch(KIND, metadata["name"], patch, metadata["namespace"])
        except RequestFailed as error:
            if error.status != 404:
                raise

    def _wait(self):
        before, changed_at = None, time.monotonic()
        while True:
            self.controller.check()
            kustomizations = self._api.list(KIND, "", labelSelector=self._selector)
            state = self._progress(kustomizations), [self._is_busy(ks) for ks in kustomizations]
            if state != before:
                before, changed_at = state, time.monotonic()
            elif not any(state[1]) or time.monotonic() > changed_at + PATIENCE:
                return kustomizations
            time.sleep(0.5 + len(self._scripts) / 40)

    def _progress(self, kustomizations):
        """All that a retry could change, by seed."""
        progress = defaultdict(list)
        for ks in kustomizations:
            reasons = condition_of(ks).get("reason"), condition_of(ks, PRUNE_DEFERRED).get("reason")
            progress[_seed(ks)].append((ks["metadata"]["uid"], reasons, ks.get("status", {}).get("inventory")))
        return progress

    def _is_busy(self, ks):
        metadata, status, ready = ks["metadata"], ks.get("status", {}), condition_of(ks)
        deferral = condition_of(ks, PRUNE_DEFERRED).get("reason")
        if "deletionTimestamp" in metadata:
            return deferral != "SiblingBroken"
        revision = self._sources[_seed(ks)].revision
        is_behind = status.get("lastAppliedRevision") != revision
        return (
            ready.get("status", "Unknown") == "Unknown"
            or ready.get("observedGeneration") != metadata["generation"]
            or (ready["status"] == "True" and (is_behind or deferral == "ClaimsUnknown"))
            or (_has_mistake(ks) and status.get("lastAttemptedRevision") != revision)
            or metadata.get("annotations", {}).get(REQUESTED_AT) != status.get("lastHandledReconcileAt")
        )

    def _look(self):
        objects = {script.seed: {} for script in self._scripts}
        for kind, api_version in KINDS.items():
            # With its group, since other tests may have left a kind of the same name.
            for obj in self._api.list(f"{kind}.{split_api_version(api_version)[0]}", "", labelSelector=self._selector):
                metadata, home = obj["metadata"], self._home(_seed(obj))
                name = Name(kind, *(metadata.get(each, "").replace(home, "@") for each in ("namespace", "name")))
                objects[_seed(obj)][name] = _seen(obj, home)
        warnings = defaultdict(str)
        for reason in ("PruneRefused", "PruneFailed"):
            for event in self._api.list("Event", "", fieldSelector=f"reason={reason}"):
                home = event["metadata"]["namespace"]
                warnings[home] += event["message"].replace(home, "@") + "\n"
        return {seed: Snapshot(found, warnings[self._home(seed)]) for seed, found in objects.items()}


def _seed(obj):
    return int(obj["metadata"]["labels"][SEED_LABEL])


def _has_mistake(ks):
    ready = condition_of(ks)
    return ready.get("reason") == "BuildFailed" or INVALID_NAME in ready.get("message", "")


def _may_gain_by_retry(ks, snapshot):
    if condition_of(ks).get("status") != "True":
        return not _has_mistake(ks)
    seen = snapshot.objects.get(Name("Kustomization", "@", ks["metadata"]["name"]))
    return bool(seen and seen.inventory - snapshot.objects.keys())


def _seen(obj, home):
    metadata, ready = obj["metadata"], condition_of(obj)
    entries = obj.get("status", {}).get("inventory", {}).get("entries") or ()
    ids = (entry["id"].replace(home, "@").split("_") for entry in entries)
    return Seen(
        metadata["uid"],
        metadata["labels"].get(OWNER_NAME, ""),
        "deletionTimestamp" in metadata,
        frozenset(Name(kind, namespace, name) for namespace, name, _, kind in ids),
        "" if ready.get("status") == "True" else ready.get("message", "").replace(home, "@"),
        condition_of(obj, PRUNE_DEFERRED).get("message", "").replace(home, "@"),
    )
