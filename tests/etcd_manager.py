"""The file `state`, as kops's etcd-manager writes it at the root of a volume."""


def field(number, content):
    content = content.encode() if isinstance(content, str) else content
    size = len(content)
    length = [size] if size < 128 else [size & 0x7F | 0x80, size >> 7]
    return bytes([number << 3 | 2, *length]) + content


def state(token, version, names, domain, peer_port=2380, client_port=4001, is_quarantined=False):
    cluster = field(5, token)
    for name in names:
        peer, client, quarantine = (f"https://{name}.{domain}:{port}" for port in (peer_port, client_port, 3994))
        uses_tls = bytes([5 << 3, 1])
        cluster += field(7, field(1, name) + field(2, peer) + field(3, client) + field(4, quarantine) + uses_tls)
    return field(2, cluster) + field(3, version) + (bytes([4 << 3, 1]) if is_quarantined else b"")
