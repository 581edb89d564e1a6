"""Which addresses a job's URLs may name, so that none reaches into the operator's network."""

import socket
from collections.abc import Iterable
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx2
from anyio import CapacityLimiter, to_thread

Address = IPv4Address | IPv6Address

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Older Pythons call part of this reserved block global.
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")
_LOOKUPS_AT_ONCE = 256


class AddressRefused(ValueError):
    """The policy forbids this URL or what its host resolves to."""


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        special = address.is_multicast or address in _PROTOCOL_ASSIGNMENTS
        return address.is_global and not special
    # These forms carry an IPv4 address, which is where the packets end up.
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if inner := address.ipv4_mapped or address.sixtofour:
        return is_public(inner)
    return address.is_global and address in _GLOBAL_UNICAST


class AddressPolicy:
    """Allows the operator's own hosts and networks, and public addresses if `allow_public`.

    A refusal names `variable`, the setting that lists those hosts.
    """

    def __init__(
        self,
        allowed_hosts: Iterable[str] = (),
        *,
        allow_public: bool = True,
        variable: str = "HIBIKI_WEBHOOK_ALLOWED_HOSTS",
    ) -> None:
        self._variable = variable
        self._lookups = CapacityLimiter(_LOOKUPS_AT_ONCE)
        self._allow_public = allow_public
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for host in allowed_hosts:
            try:
                self._networks.append(ip_network(host, strict=False))
            except ValueError:
                self._names.add(host.lower())

    def check_url(self, text: str) -> httpx2.URL:
        """Refuse what shows without a DNS lookup. `resolve` has the last word."""
        try:
            url = httpx2.URL(text)
            host = url.host
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise AddressRefused(f"not a valid URL: {error}") from None
        if url.scheme not in ("http", "https") or not host or not 0 < (url.port or 80) < 65536:
            raise AddressRefused("not an http or https URL")
        try:
            literal = ip_address(host)
        except ValueError:
            local = host.rstrip(".").rpartition(".")[2] == "localhost"
            if host not in self._names and (local or not self._allow_public):
                raise self._refusal(host) from None
        else:
            self.check_address(host, literal)
        return url

    def check_address(self, host: str, address: Address) -> None:
        own = host in self._names or any(address in network for network in self._networks)
        if not own and not (self._allow_public and is_public(address)):
            raise self._refusal(host)

    async def resolve(self, url: httpx2.URL) -> list[str]:
        """The addresses to dial. Dialling the name instead would let DNS change its answer."""
        look_up = partial(socket.getaddrinfo, url.raw_host.decode(), None, type=socket.SOCK_STREAM)
        # The event loop has only a few threads for this, which one name that hangs would fill.
        found = await to_thread.run_sync(look_up, abandon_on_cancel=True, limiter=self._lookups)
        addresses = [str(socket_address[0]) for *_, socket_address in found]
        for address in addresses:
            self.check_address(url.host, ip_address(address))
        return addresses

    def _refusal(self, host: str) -> AddressRefused:
        reason = "is not a public address, nor" if self._allow_public else "is not"
        return AddressRefused(f"{host} {reason} in {self._variable}")
