"""Who really connects to whom, held against the network policies, which nothing here enforces."""

import threading
from contextlib import contextmanager, suppress

import psutil

from tests.cluster.running import COMPONENT


@contextmanager
def watched(release):
    """Yields a growing map from (caller, callee, port) to both pods. The callee is None outside the cluster."""
    seen, done = {}, threading.Event()

    def watch():
        while not done.wait(2):
            for caller, callee, port in _connections(release):
                names = (pod and pod.metadata["labels"][COMPONENT] for pod in (caller, callee))
                seen[*names, port] = caller, callee

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def forbidden(release, seen):
    policies = [each["spec"] for each in release.all("networkpolicies", "apis/networking.k8s.io/v1").values()]
    return [
        names
        for names, (caller, callee) in list(seen.items())
        if not _lets(policies, caller, "egress", "to", callee, names[2])
        or (callee and not _lets(policies, callee, "ingress", "from", caller, names[2]))
    ]


def _connections(release):
    pods = [pod for pod in list(release.node.pods.values()) if pod.namespace == release.namespace]
    owners, at = {}, {pod.address: pod for pod in pods}
    for pod in pods:
        with suppress(psutil.NoSuchProcess):
            inside = psutil.Process(pod.containers[0].process.pid).children(True) if pod.containers[0].running else []
            owners |= {process.pid: pod for process in inside}
        with suppress(KeyError):
            at[release.node.network.address(pod.namespace, f"endcap-{pod.metadata['labels'][COMPONENT]}")] = pod
    sockets = psutil.net_connections("tcp")
    listeners = {_plain(each.laddr): each.pid for each in sockets if each.status == psutil.CONN_LISTEN}
    for each in sockets:
        if each.pid in owners and each.raddr and (remote := _plain(each.raddr)) in listeners:
            callee = owners.get(listeners[remote]) or at.get(remote[0])
            if callee is not owners[each.pid]:
                yield owners[each.pid], callee, remote[1]


def _plain(address):
    return address.ip.removeprefix("::ffff:"), address.port


def _lets(policies, pod, direction, peers, other, port):
    own = [policy for policy in policies if _selects(policy["podSelector"], pod)]
    assert own, f"no policy covers {pod.name}"
    return any(
        ("ports" not in rule or port in [each["port"] for each in rule["ports"]])
        and (peers not in rule or any(_selects(peer.get("podSelector"), other) for peer in rule[peers]))
        for policy in own
        for rule in policy.get(direction, [])
    )


def _selects(selector, pod):
    if selector is None or pod is None:
        return False
    among = (pod.metadata["labels"].get(each["key"]) in each["values"] for each in selector.get("matchExpressions", []))
    return pod.matches(pod.namespace, selector.get("matchLabels", {})) and all(among)
