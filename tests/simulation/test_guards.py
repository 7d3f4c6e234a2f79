"""One short scenario for each reason to keep an object. Each also shows that the object goes once the reason ends.

test_restarts.py plays every test of this file again with crashes, so each takes `world` and nothing else.
"""

from kustos.api.names import GROUP, OWNER_NAME, PLANNED
from tests.simulation.api_model import address_of
from tests.simulation.manifests import OPT_OUT, TIMEOUT, config_map, crd, custom, kustomization, tenant
from tests.simulation.source_model import ENDLESS, TYPO
from tests.simulation.world import ROOT
from tests.support.manifests import namespace

A, B, C = config_map("a"), config_map("b"), config_map("c")
OLD, NEW = kustomization("old"), kustomization("new")
SHOP, IN_SHOP = namespace("shop"), config_map("prices", "shop")
WIDGETS, WIDGET = crd("Widget"), custom("Widget", "w")
TEAM = kustomization("team", namespace="shop", serviceAccountName="tenant")
LIMIT, CONFINED = "kustos/prune-limit", {"kustos/limit-to-namespace": "true"}
PROTECTED = {"kustos/protect": "ConfigMap"}


def deleted(world, *objects):
    """Whether exactly these have been deleted, each once."""
    assert sorted(world.deleted) == sorted(map(address_of, objects))
    return True


def owner(world, obj):
    return world.live(obj)["metadata"]["labels"][OWNER_NAME]


def test_what_leaves_the_source_is_deleted_and_a_copy_of_it_is_not(world):
    world.commit(root=[A, B])
    world.api.put(C | {"metadata": C["metadata"] | {"labels": world.live(A)["metadata"]["labels"]}})
    world.commit(root=[B])
    assert deleted(world, A)
    assert world.inventory(ROOT) == {"flux_b__ConfigMap"}


def test_an_object_that_a_failed_commit_listed_is_not_adopted(world):
    world.api.put(namespace("shop"))
    world.commit(root=[A])
    world.commit(root=[A, SHOP, config_map("lost", "nowhere")])
    world.commit(root=[A])
    assert deleted(world)


def test_an_object_that_is_still_listed_but_ignored_stays(world):
    world.commit(root=[A])
    world.commit(root=[config_map("a", annotations={f"{GROUP}/reconcile": "disabled"})])
    assert deleted(world)


def test_a_cluster_scoped_object_that_the_inventory_spells_with_a_namespace_stays(world):
    world.commit(root=[SHOP, A])
    root = world.live(ROOT)
    root["status"]["inventory"]["entries"].append({"id": "flux_shop__Namespace", "v": "v1"})
    world.api.put(root)
    world.commit(root=[SHOP])
    assert deleted(world, A)
    assert world.inventory(ROOT) == {"_shop__Namespace"}


def test_a_revert_that_arrives_during_the_apply_stops_the_prune(world):
    world.commit(root=[A])
    world.publish({"root": [B]})
    world.run_until(lambda: "flux_b__ConfigMap" in world.inventory(ROOT))
    world.commit(root=[A])
    assert address_of(A) not in world.deleted
    assert not world.live(B)


def test_an_object_with_other_owner_labels_stays(world):
    world.commit(root=[A, B])
    taken = world.live(A)
    taken["metadata"]["labels"][OWNER_NAME] = "elsewhere"
    world.api.put(taken)
    world.commit(root=[])
    assert deleted(world, B)
    assert not world.inventory(ROOT)


def test_an_object_that_opts_out_stays(world):
    world.commit(root=[A, B, C, config_map("d")])
    world.edit(A, OPT_OUT)
    world.edit(B, {f"{GROUP}/reconcile": "disabled"})
    world.edit(C, {f"{GROUP}/ssa": "Ignore"})
    world.commit(root=[])
    assert deleted(world, config_map("d"))
    assert not world.inventory(ROOT)


def test_prune_false_deletes_nothing_in_a_prune_or_a_finalization(world):
    world.commit(root=[kustomization("old", prune=False)], old=[A, B])
    world.commit(old=[B])
    assert world.inventory(OLD) == {"flux_b__ConfigMap"}
    world.commit(root=[])
    assert deleted(world, OLD)
    assert not world.live(OLD)


def test_the_deletion_policy_overrides_prune(world):
    orphaning = kustomization("old", deletionPolicy="Orphan")
    world.commit(root=[orphaning, kustomization("new", prune=False, deletionPolicy="Delete")], old=[A], new=[B])
    world.commit(root=[])
    assert deleted(world, OLD, NEW, B)


def test_a_suspended_kustomization_prunes_once_it_is_resumed(world):
    world.commit(root=[OLD], old=[A])
    world.edit(OLD, suspend=True)
    world.commit(old=[])
    assert deleted(world)
    world.edit(OLD, suspend=False)
    world.run()
    assert deleted(world, A)


def test_a_kustomization_that_is_deleted_while_suspended_leaves_its_objects(world):
    world.commit(root=[OLD], old=[A])
    world.edit(OLD, suspend=True)
    world.commit(root=[])
    assert deleted(world, OLD)
    assert not world.live(OLD)


def test_a_plan_deletes_nothing(world):
    world.commit(root=[A, B])
    world.edit(ROOT, {"kustos/plan": "true"}, suspend=True)
    world.commit(root=[B])
    assert "ConfigMap/flux/a" in world.condition(ROOT, PLANNED)["message"]
    assert deleted(world)


def test_a_prune_waits_for_the_window(world):
    world.commit(root=[A, B])
    world.edit(ROOT, {"kustos/windows": "2 * * * * 5m UTC"})
    world.commit(root=[B])
    assert deleted(world)
    world.run(90)
    assert deleted(world, A)


def test_a_folder_that_breaks_or_goes_missing_prunes_nothing(world):
    world.commit(root=[A, B])
    world.commit(root=[TYPO])
    world.commit(root=None)
    assert deleted(world)
    world.commit(root=[B])
    assert deleted(world, A)


def test_a_system_namespace_is_released_with_a_warning(world):
    world.commit(root=[namespace("default"), namespace("flux"), SHOP])
    world.commit(root=[])
    assert deleted(world, SHOP)
    assert not world.inventory(ROOT)
    assert world.has_announced("Namespace/default is not deleted")


def test_an_object_outside_the_confinement_stays_until_that_is_lifted(world):
    world.commit(root=[SHOP, OLD], old=[A, IN_SHOP])
    world.edit(OLD, CONFINED)
    world.commit(old=[])
    assert deleted(world, A)
    assert world.deferral(OLD) == "OutsideNamespace"
    world.edit(OLD, dict.fromkeys(CONFINED))
    world.run()
    assert deleted(world, A, IN_SHOP)


def test_a_prune_over_the_limit_waits_for_approval(world):
    world.edit(ROOT, {LIMIT: "50%"})
    world.commit(root=[A, B, C])
    # The additions must not dilute the share.
    world.commit(root=[C, *(config_map(f"added{each}") for each in range(3))])
    assert deleted(world)
    assert world.deferral(ROOT) == "AwaitingApproval"
    for _ in range(2):  # An approval is spent before it is used, so a crash may ask for another.
        world.approve(ROOT)
        world.run()
    assert deleted(world, A, B)


def test_a_typo_in_the_protected_kinds_stops_a_finalization(world):
    world.commit(root=[OLD], old=[A])
    world.edit(OLD, {"kustos/protect": "ConfigMaps"})
    world.commit(root=[], old=None)
    assert deleted(world, OLD)
    assert "names ConfigMaps" in world.condition(OLD)["message"]
    world.edit(OLD, {"kustos/protect": "Secret"})
    world.run()
    assert deleted(world, OLD, A)


def test_what_a_person_keeps_does_not_go_with_the_parents_namespace(world):
    world.commit(root=[SHOP, kustomization("old", annotations=PROTECTED)], old=[IN_SHOP])
    world.commit(root=[], old=None)
    for _ in range(2):
        if world.live(OLD):
            world.approve(OLD, keep=True)
        world.run()
    assert deleted(world, OLD)
    assert (world.live(OLD), world.deferral(ROOT)) == (None, "HasContents")


def test_a_namespace_waits_for_the_guard_of_a_deleted_kustomization_that_lives_in_it(world):
    resident = kustomization("team", namespace="shop", annotations=PROTECTED)
    world.commit(root=[OLD, NEW], old=[SHOP], new=[])
    world.commit(new=[resident], team=[IN_SHOP])
    world.commit(old=[], new=[], team=None)
    assert deleted(world, resident)
    assert world.deferral(OLD) == "HasContents"
    for _ in range(2):
        if world.live(resident):
            world.approve(resident)
        world.run()
    assert deleted(world, resident, IN_SHOP, SHOP)


def test_the_end_of_a_doubt_waits_for_the_window(world):
    world.commit(root=[OLD, NEW], old=[A, B], new=[])
    world.commit(old=[B], new=[TYPO])
    world.edit(OLD, {"kustos/windows": "2 * * * * 5m UTC"})
    world.commit(new=[])
    assert deleted(world)
    world.run(60)
    assert deleted(world, A)


def test_a_finalization_says_that_it_waits_for_a_dependant(world):
    world.commit(root=[OLD, kustomization("new", annotations=PROTECTED, depends_on=[OLD])], old=[A], new=[B])
    world.commit(root=[], old=None, new=None)
    world.run(15)
    assert deleted(world, OLD, NEW)
    assert "flux/new depends on it" in world.condition(OLD)["message"]
    world.run(TIMEOUT + 30)
    assert deleted(world, OLD, NEW, A)


def test_another_tenants_dependant_does_not_hold_up_a_finalization(world):
    world.commit(root=[*tenant("shop"), OLD], old=[A], team=[IN_SHOP])
    world.api.put(kustomization("team", None, "shop", PROTECTED, [OLD], serviceAccountName="tenant"))
    world.run()
    world.api.delete(address_of(TEAM))
    world.commit(root=tenant("shop"), old=None)
    world.run(5)  # A restart begins the wait again.
    assert deleted(world, OLD, A)


def test_a_revert_brings_back_a_guarded_tenant_under_a_parent_that_has_gone(world):
    team = kustomization("team", None, "shop", PROTECTED, serviceAccountName="tenant")
    folders = {"root": [*tenant("shop"), OLD], "old": [team], "team": [IN_SHOP]}
    world.commit(**folders)
    world.commit(root=[], old=None, team=None)
    world.run(TIMEOUT)
    world.commit(**folders)
    assert deleted(world, OLD, team)
    assert "deletionTimestamp" not in world.live(team)["metadata"]
    assert world.inventory(team) == {"shop_prices__ConfigMap"}


def test_a_revert_brings_back_a_kustomization_whose_objects_await_approval(world):
    guarded = kustomization("old", annotations={LIMIT: "0"})
    world.commit(root=[guarded], old=[A])
    world.commit(root=[], old=None)
    assert world.deferral(OLD) == "AwaitingApproval"
    world.commit(root=[guarded], old=[A])
    assert deleted(world, OLD)
    assert world.inventory(OLD) == {"flux_a__ConfigMap"}
    assert "deletionTimestamp" not in world.live(OLD)["metadata"]


def test_a_revert_brings_back_a_kustomization_that_a_broken_sibling_holds(world):
    world.commit(root=[*tenant("shop"), TEAM, OLD], old=[IN_SHOP], team=[])
    world.commit(root=[*tenant("shop"), TEAM], old=None, team=[TYPO])
    assert world.deferral(OLD) == "SiblingBroken"
    world.commit(root=[*tenant("shop"), TEAM, OLD], old=[IN_SHOP, A])
    assert deleted(world, OLD)
    assert world.live(A)


def test_a_revert_that_also_mends_the_sibling_recreates_nothing(world):
    world.commit(root=[*tenant("shop"), TEAM, OLD], old=[IN_SHOP], team=[])
    world.commit(root=[*tenant("shop"), TEAM], old=None, team=[IN_SHOP, TYPO])
    assert world.deferral(OLD) == "SiblingBroken"
    world.commit(root=[*tenant("shop"), TEAM, OLD], old=[IN_SHOP], team=[])
    assert deleted(world, OLD)
    assert world.inventory(OLD) == {"shop_prices__ConfigMap"}


def test_a_moved_object_changes_owner(world):
    world.commit(root=[OLD, kustomization("new", depends_on=[OLD])], old=[A, B], new=[])
    world.commit(old=[], new=[A])
    assert deleted(world, B)
    assert (owner(world, A), world.inventory(OLD)) == ("new", set())


def test_a_renamed_kustomization_keeps_its_objects(world):
    world.commit(root=[OLD], old=[A, B])
    world.commit(root=[NEW], old=None, new=[A])
    assert deleted(world, OLD, B)
    assert (owner(world, A), world.live(OLD)) == ("new", None)


def test_a_new_owner_that_never_manages_to_apply_an_object_still_prunes_it(world):
    failing, waiting = (
        kustomization("new", retryInterval="1h"),
        kustomization("late", depends_on=[NEW], retryInterval="1h"),
    )
    world.commit(root=[OLD], old=[A, B])
    world.commit(root=[failing, waiting], old=None, new=[A, config_map("lost", "nowhere")], late=[B])
    world.run(TIMEOUT / 3)  # It need not wait for its timeout once they track the objects.
    assert deleted(world, OLD)
    assert not world.live(OLD)
    world.commit(new=[], late=[])
    assert deleted(world, OLD, A, B)


def test_an_object_waits_for_a_suspended_new_owner(world):
    world.commit(root=[OLD, NEW], old=[A], new=[])
    world.edit(NEW, suspend=True)
    world.commit(old=[], new=[A])
    assert deleted(world)
    assert world.deferral(OLD) == "Transferring"
    world.commit(new=[])
    assert deleted(world, A)


def test_drift_watch_lets_go_of_a_moved_object(world):
    world.commit(root=[kustomization("old", annotations={"kustos/drift": "watch"}), NEW], old=[A, B], new=[])
    world.commit(old=[], new=[A])
    assert deleted(world, B)
    assert (owner(world, A), world.live(B)) == ("new", None)


def test_a_tenant_with_rights_can_take_an_object_over(world):
    world.commit(root=[*tenant("shop"), TEAM, OLD], old=[IN_SHOP], team=[])
    world.commit(old=[], team=[IN_SHOP])
    assert deleted(world)
    assert owner(world, IN_SHOP) == "team"


def test_a_tenant_cannot_hold_an_object_that_it_could_not_apply(world):
    world.commit(root=[*tenant("shop"), TEAM, OLD], old=[A, B], team=[])
    world.commit(old=[B], team=[A])
    assert deleted(world, A)
    world.commit(old=[], team=[B, TYPO])
    assert deleted(world, A, B)


def test_a_confined_or_ignoring_kustomization_claims_nothing(world):
    world.commit(root=[SHOP, OLD, kustomization("new", annotations=CONFINED)], old=[A, IN_SHOP], new=[])
    world.commit(old=[], new=[IN_SHOP, config_map("a", annotations={f"{GROUP}/ssa": "Ignore"})])
    assert deleted(world, A, IN_SHOP)


def test_a_broken_sibling_holds_what_left_while_its_files_changed(world):
    world.commit(root=[OLD, NEW], old=[A, B, C], new=[])
    world.commit(old=[C], new=[A, TYPO])
    assert deleted(world)
    assert world.deferral(OLD) == "SiblingBroken"
    world.commit(old=[])
    assert deleted(world, C)
    world.commit(new=[A])
    assert deleted(world, B, C)
    assert (owner(world, A), world.deferral(OLD)) == ("new", None)


def test_a_new_sibling_that_is_broken_holds_a_deleted_kustomization(world):
    world.commit(root=[OLD], old=[A, B])
    world.commit(root=[NEW], old=None, new=[A, TYPO])
    world.run(2 * TIMEOUT)
    assert not {*map(address_of, (A, B))} & {*world.deleted}
    world.commit(new=[A])
    assert deleted(world, OLD, B)


def test_a_broken_parent_holds_what_may_have_moved_to_a_new_child(world):
    world.commit(root=[OLD], old=[A, B])
    world.commit(root=[OLD, NEW, TYPO], old=[], new=[A])
    assert deleted(world)
    world.commit(root=[OLD, NEW])
    assert deleted(world, B)


def test_a_slow_sibling_holds_what_left_while_its_files_changed(world):
    world.commit(root=[OLD, NEW], old=[A, B], new=[])
    world.commit(old=[], new=[A, ENDLESS])
    assert deleted(world)
    world.commit(new=[A])
    assert deleted(world, B)


def test_a_slow_sibling_that_the_commit_does_not_touch_holds_nothing(world):
    world.commit(root=[OLD, NEW], old=[A], new=[])
    world.commit(new=[ENDLESS])
    world.run(TIMEOUT)
    world.commit(old=[])
    assert deleted(world, A)


def test_a_namespace_and_a_crd_stay_while_another_has_objects_in_them(world):
    world.commit(root=[SHOP, WIDGETS, OLD], old=[IN_SHOP, WIDGET])
    world.commit(root=[OLD])
    assert deleted(world)
    assert world.deferral(ROOT) == "HasContents"
    world.commit(old=[])
    assert deleted(world, SHOP, WIDGETS, IN_SHOP, WIDGET)


def test_a_namespace_and_a_crd_stay_while_the_source_lists_their_contents(world):
    world.commit(root=[SHOP, WIDGETS, IN_SHOP, WIDGET])
    world.commit(root=[IN_SHOP, WIDGET])
    assert deleted(world)
    assert world.deferral(ROOT) == "HasContents"


def test_a_namespace_and_a_crd_stay_while_their_contents_opt_out(world):
    kept = [config_map("prices", "shop", OPT_OUT), custom("Widget", "w", annotations=OPT_OUT)]
    world.commit(root=[SHOP, WIDGETS, *kept])
    world.commit(root=[SHOP, WIDGETS])
    world.commit(root=[])
    assert deleted(world)
    assert world.deferral(ROOT) == "HasContents"


def test_a_shared_namespace_goes_with_its_last_owner(world):
    world.commit(root=[OLD, NEW], old=[SHOP, IN_SHOP], new=[SHOP, other := config_map("other", "shop")])
    world.commit(root=[])
    assert deleted(world, OLD, NEW, SHOP, IN_SHOP, other)


def test_a_tenant_finalizes_before_its_account_and_namespace_go(world):
    world.commit(root=[*tenant("shop"), TEAM], team=[IN_SHOP])
    world.commit(root=[], team=None)
    assert world.deleted[:2] == [address_of(TEAM), address_of(IN_SHOP)]
    assert deleted(world, *tenant("shop"), TEAM, IN_SHOP)
    assert not world.live(SHOP)


def test_a_child_that_does_not_prune_keeps_its_account_and_namespace_while_it_is_held(world):
    team = kustomization("team", namespace="shop", serviceAccountName="tenant", prune=False)
    world.edit(ROOT, {"kustos/protect": "Kustomization"})
    world.commit(root=[*tenant("shop"), team], team=[IN_SHOP])
    world.commit(root=[])
    assert deleted(world)
    for _ in range(2):
        world.approve(ROOT)
        world.run()
    assert deleted(world, *tenant("shop"), team, IN_SHOP)


def test_a_denied_delete_stays_tracked(world):
    world.commit(root=[*tenant("shop", "no-delete"), TEAM], team=[IN_SHOP])
    world.commit(team=[])
    assert (world.deferral(TEAM), world.inventory(TEAM)) == ("DeleteFailed", {"shop_prices__ConfigMap"})
    world.commit(root=[*tenant("shop"), TEAM])
    world.run()
    assert deleted(world, IN_SHOP)


def test_a_starting_server_that_lists_no_custom_kinds_orphans_nothing(world):
    world.commit(root=[WIDGETS, OLD], old=[WIDGET])
    world.api.restart(starting_for=10)
    world.crash()
    world.commit(old=[])
    assert deleted(world, WIDGET)


def test_a_deleted_kustomization_needs_no_artifact(world):
    world.commit(root=[OLD, NEW], old=[A], new=[B])
    world.publish({"root": [NEW], "new": [B]})
    world.artifacts.clear()
    world.api.delete(address_of(OLD))
    world.run()
    assert deleted(world, A)
    assert not world.live(OLD)
