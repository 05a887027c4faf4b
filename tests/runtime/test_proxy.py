"""Which proxy a URL gets. These decide from addresses, and connect to nothing."""

import pytest

from berth.runtime.client.proxy import proxy_for
from tests.runtime.logins import kubeconfig, login

PROXY = "http://proxy.invalid:3128"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("https_proxy", PROXY)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost", "127.0.0.2", "[::1]"], ["a.invalid", "a.invalid.", "192.0.2.1"]),
        ("x.invalid, 192.0.2.9/25", ["192.0.2.1:6443", "[::ffff:192.0.2.1]"], ["192.0.2.200", "[2001:db8::1]"]),
        ("2001:db8::/64", ["[2001:db8::1]:6443"], ["[2001:db8:1::1]", "192.0.2.1", "a.invalid"]),
        ("192.0.2.1:443,[2001:db8::1]:6443", ["192.0.2.1", "[2001:db8:0::1]:6443"], ["192.0.2.1:1", "[2001:db8::1]"]),
        ("2001:db8::1,2.1", ["[2001:db8::1]:1"], ["192.0.2.1"]),
        ("A.invalid", ["a.invalid:1", "B.a.invalid"], ["ba.invalid"]),
        (".a.invalid,*.b.invalid:443", ["x.a.invalid", "x.b.invalid"], ["a.invalid", "b.invalid", "x.b.invalid:1"]),
        ("192.0.2.0/99,:443,,/", [], ["192.0.2.1", "a.invalid"]),
        ("x.invalid,*", ["a.invalid", "192.0.2.1"], []),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert [proxy_for(f"https://{host}") for host in direct + proxied] == [None] * len(direct) + [PROXY] * len(proxied)


@pytest.mark.parametrize("proxy", ["upper.invalid:3128", "user:secret@192.0.2.1:3128", "[2001:db8::1]:3128", "bare"])
def test_the_upper_case_variable_wins_and_a_proxy_with_no_scheme_is_http(monkeypatch, proxy):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    assert (proxy_for("https://a.invalid"), proxy_for("http://a.invalid")) == (f"http://{proxy}", None)


def test_the_proxy_comes_from_the_kubeconfig_and_then_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "direct.invalid,own.invalid")
    own = kubeconfig(tmp_path / "own", "a", **{"proxy-url": "http://own.invalid:3128"})
    paths = [own, kubeconfig(tmp_path / "other", "a"), kubeconfig(tmp_path / "direct", "a")]
    assert [login(path).proxy for path in paths] == ["http://own.invalid:3128", PROXY, None]
