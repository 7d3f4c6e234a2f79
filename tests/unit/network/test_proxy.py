import pytest
from botocore.utils import get_environ_proxies
from yarl import URL

from kustos.network.proxy import proxy_for, spell_out_exemption


@pytest.mark.parametrize(
    ("no_proxy", "exempt", "proxied"),
    [
        ("", "localhost 127.0.0.2 [::1]", "a.test 10.0.0.1"),
        (" , ", "localhost", "a.test a.test."),
        ("a,*", "b.test 10.0.0.1", ""),
        ("10.0.0.0/8, fd00::/8", "10.96.0.1 [fd00::1]", "11.0.0.1 [fe00::1] a.test"),
        ("10.1.2.3/8", "10.96.0.1", "11.0.0.1"),
        ("10.0.0.1,fd00::1", "10.0.0.1:6443 [fd00:0::1]", "10.0.0.11 110.0.0.1 [fd00::2]"),
        ("10.0.0.1:443,[fd00::1]:6443", "10.0.0.1 [fd00::1]:6443", "10.0.0.1:6443 [fd00::1]"),
        ("*.cluster.local.", "a.svc.cluster.local.", "cluster.local. a.svc.cluster.local"),
        (".cluster.local", "a.svc.cluster.local a.svc.cluster.local.", "cluster.local"),
        ("Example.test", "example.test API.example.test", "badexample.test"),
        ("port.test:6443", "port.test:6443 a.port.test:6443", "port.test"),
        ("bücher.test,xn--caf-dma.test", "xn--bcher-kva.test café.test", "bucher.test"),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, exempt, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    chosen = {host: proxy_for(URL(f"https://{host}/a")) for host in f"{exempt} {proxied}".split()}
    assert chosen == dict.fromkeys(exempt.split()) | dict.fromkeys(proxied.split(), URL("http://proxy.test:3128"))


def test_each_scheme_has_its_variable_and_upper_case_wins(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "all.test")
    monkeypatch.setenv("http_proxy", "lower.test")
    monkeypatch.setenv("HTTP_PROXY", "socks5://upper.test")
    assert proxy_for(URL("http://a.test")) == URL("socks5://upper.test:1080")
    assert proxy_for(URL("https://a.test")) is None


@pytest.mark.parametrize(
    ("no_proxy", "url", "proxied"),
    [
        (".svc,192.0.2.0/24", "http://192.0.2.7/", False),
        ("2001:db8::/32", "http://[2001:db8::7]/", False),
        ("a,*", "http://192.0.2.7/", False),
        ("*", "http://192.0.2.7/", False),
        (".svc", "http://192.0.2.7/", True),
    ],
)
def test_the_aws_sdk_is_told_of_an_exemption_that_it_would_not_understand(monkeypatch, no_proxy, url, proxied):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.setenv("no_proxy", no_proxy)
    spell_out_exemption(URL(url))
    assert bool(get_environ_proxies(url)) == proxied
