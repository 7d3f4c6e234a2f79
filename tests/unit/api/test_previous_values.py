import base64
import pickle

from kustos.api.masking import Masker
from kustos.api.previous_values import with_previous_values
from tests.support.manifests import manifest


def live(kind, body, fields):
    obj = manifest("v1", kind, "the-shop", body)
    obj["metadata"]["managedFields"] = [{"manager": "kustomize-controller", "fieldsV1": fields}]
    return obj


def widget(**spec):
    return live("Widget", {"spec": spec, "status": {"phase": "Running"}}, {"f:spec": {}})


def test_only_what_we_applied_and_no_longer_want_is_hidden():
    before = widget(password="first-one", pin=4711, replicas=2, args=["--verbose"])
    after = widget(password="second-one", pin=1234, replicas=3, args=["--verbose"])
    masker = with_previous_values(Masker(["second-one"]), before, after)
    text = "the-shop: first-one -> second-one, pin 4711, value: 2, --verbose, Running"
    assert masker.mask(text) == "the-shop: *** -> ***, pin ***, value: 2, --verbose, Running"


def test_a_new_value_that_extends_the_old_one_is_hidden_whole():
    masker = with_previous_values(Masker(["hunter22-b"]), widget(a="hunter22"), widget(a="hunter22-b"))
    assert masker.mask("hunter22 to hunter22-b") == "*** to ***"


def test_a_kustomization_with_no_secrets_keeps_its_messages():
    assert (
        with_previous_values(Masker(), widget(image="shop:1.0"), widget(image="shop:2.0")).mask("shop:1.0")
        == "shop:1.0"
    )


def test_a_secret_that_is_deleted_is_hidden_in_both_forms_but_keeps_its_name():
    encoded = base64.b64encode(b"hunter22").decode()
    secret = live("Secret", {"data": {"a": encoded}}, {"f:data": {".": {}, "f:a": {}}})
    assert with_previous_values(Masker(), secret, None).mask(f"the-shop hunter22 {encoded}") == "the-shop *** ***"


def test_a_kustomization_that_had_secrets_hides_its_previous_values():
    masker = pickle.loads(pickle.dumps(Masker() | Masker(partial=True) | Masker()))
    assert with_previous_values(masker, widget(a="hunter22"), widget(a="public")).mask("hunter22") == "***"
