import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.datastructures import Headers

from asm.errors import InputError
from tracker.server.access_policy import AccessPolicy


@pytest.mark.parametrize(
    ("host", "origin", "expected"),
    [
        ("127.0.0.1:8765", None, True),
        ("[::1]:8765", "http://[::1]:3000", True),
        ("LOCALHOST", "https://app.localhost", True),
        ("192.0.2.7:8765", "http://192.0.2.7:8765", True),
        ("192.0.2.7:8765", "https://192.0.2.7:8765", False),
        ("studio.local:8765", "http://studio.local:8765", True),
        ("localhost", "https://app.example", True),
        ("localhost", "http://app.example", False),
        ("localhost", "https://app.example:8443", False),
        ("localhost", "http://localhost.other.example", False),
        ("localhost", "http://127.0.0.1.other.example", False),
        ("localhost", "http://other.example@localhost", False),
        ("localhost", "http://[", False),
        ("localhost", "", False),
        ("studio.local:8765", "http://studio.local:9000", False),
        ("192.0.2.8", None, False),
        ("localhost:port", None, False),
        (None, None, False),
    ],
)
def test_host_and_origin_checks(host, origin, expected):
    headers = Headers(
        {name: value for name, value in (("Host", host), ("Origin", origin)) if value is not None}
    )
    policy = AccessPolicy(["https://App.example:443/"], ["studio.local"])
    assert (policy.get_rejection_reason(headers, "192.0.2.7") is None) == expected


@pytest.mark.parametrize(("origin_scheme", "expected"), [("https", True), ("http", False)])
def test_tls_server_accepts_only_its_https_origin(origin_scheme, expected):
    headers = Headers(Host="192.0.2.7:8765", Origin=f"{origin_scheme}://192.0.2.7:8765")
    assert (AccessPolicy(scheme="https").get_rejection_reason(headers, "192.0.2.7") is None) == expected


def test_null_origin_is_accepted_only_if_listed():
    headers = Headers(Host="localhost", Origin="null")
    assert AccessPolicy(["null"]).get_rejection_reason(headers, "127.0.0.1") is None
    assert "origin null" in AccessPolicy().get_rejection_reason(headers, "127.0.0.1")


@given(st.lists(st.sampled_from(["localhost", "127.0.0.1", "[::1]", "a", *".:/@#?\\[]% "]), max_size=6))
def test_no_prefix_makes_a_foreign_origin_local(fragments):
    headers = Headers(Host="localhost", Origin=f"http://{''.join(fragments)}.other.example")
    assert AccessPolicy().get_rejection_reason(headers, "127.0.0.1") is not None


@pytest.mark.parametrize("origin", ["*", "app.example", "https://app.example/page", "https://*.example"])
def test_invalid_origin_raises(origin):
    with pytest.raises(InputError, match="is not an origin"):
        AccessPolicy([origin])


@pytest.mark.parametrize("token", ["", "short", "has a space", "a&b=cdefgh", "äöüäöüäöü", "12345678\n"])
def test_invalid_token_raises(token):
    with pytest.raises(InputError, match="token must be"):
        AccessPolicy(token=token)


@given(st.text(max_size=3))
def test_only_the_exact_token_is_authorized(suffix):
    assert AccessPolicy(token="12345678").is_authorized(Headers(), f"12345678{suffix}") == (not suffix)
