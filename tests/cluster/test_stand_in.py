"""The other tests trust the stand-in to confine a Pod as a kubelet would."""

import pytest

from tests.cluster.api import Refused
from tests.support import until

pytestmark = pytest.mark.cluster
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1234,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def create(cluster, namespace, script, security):
    container = {"name": "main", "image": "valkey", "command": ["sh", "-c", script], "securityContext": security}
    container["env"] = [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "words", "key": "first"}}}]
    container["volumeMounts"] = [{"name": "words", "mountPath": "/etc/words"}]
    spec = {"restartPolicy": "Never", "containers": [container]}
    spec["volumes"] = [{"name": "words", "secret": {"secretName": "words"}}]
    cluster.call("POST", f"/api/v1/namespaces/{namespace}/pods", {"metadata": {"name": "one"}, "spec": spec})


def test_a_pod_has_its_user_and_secrets_and_cannot_write_its_root(node):
    cluster, namespace = node.cluster, node.cluster.namespace("stand-in")
    cluster.secret(namespace, "words", {"first": "hello"})
    with pytest.raises(Refused, match="violates PodSecurity"):
        create(cluster, namespace, "true", {})
    create(
        cluster, namespace, "id -u; echo $(WORD); cat /etc/words/first; touch /file 2>/dev/null || exit 3", RESTRICTED
    )
    until(lambda: cluster.pods(namespace)[0]["status"]["phase"] == "Failed")
    assert cluster.pods(namespace)[0]["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    assert cluster.get(f"/api/v1/namespaces/{namespace}/pods/one/log").split() == ["1234", "hello", "hello"]
    cluster.call("DELETE", f"/api/v1/namespaces/{namespace}/pods/one")
    until(lambda: not cluster.pods(namespace))
