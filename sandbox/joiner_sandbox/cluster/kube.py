"""A small Kubernetes client that deals in plain dictionaries."""

from __future__ import annotations

import builtins
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from joiner_sandbox.errors import SandboxError

Object = dict[str, Any]
MERGE_PATCH = "application/merge-patch+json"
DELETE_PAGE = 250
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class KubeError(SandboxError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Access:
    """How an administrator reaches the API server."""

    endpoint: str
    authority: Path
    token: str
    kubeconfig: Path
    kubectl: Path


@dataclass(frozen=True)
class _Resource:
    root: str
    plural: str
    namespaced: bool


class Kube:
    """Safe to share between threads. A resource is named by its plural or its kind."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._http = urllib3.PoolManager(
            ca_certs=str(access.authority), maxsize=16, retries=False, timeout=70
        )
        self._resources: dict[str, _Resource] = {}

    def apply(self, *objects: Object) -> None:
        for each in objects:
            metadata = each["metadata"]
            path = self._path(each["kind"], metadata.get("namespace", "default"), metadata["name"])
            path += "?fieldManager=sandbox&force=true&fieldValidation=Strict"
            self.request("PATCH", path, each, "application/apply-patch+yaml")

    def get(self, resource: str, name: str, namespace: str = "default") -> Object | None:
        return self._if_found("GET", self._path(resource, namespace, name))

    def list(
        self, resource: str, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return list(self.request("GET", f"{self._path(resource, namespace)}?{query}")["items"])

    def patch(
        self,
        resource: str,
        name: str,
        patch: Object,
        namespace: str = "default",
        subresource: str | None = None,
    ) -> Object:
        path = self._path(resource, namespace, name, subresource)
        return self.request("PATCH", path, patch, MERGE_PATCH)

    def delete(
        self, resource: str, name: str, namespace: str = "default", grace: int | None = None
    ) -> None:
        """Succeeds if the object is already gone."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        self._if_found("DELETE", self._path(resource, namespace, name), options)

    def delete_all(self, resource: str, namespace: str = "default") -> None:
        """Deletes with no grace period. Finalizers still hold."""
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        # In pages, since the server gives a request one minute.
        path = f"{self._path(resource, namespace)}?limit={DELETE_PAGE}"
        page = self.request("DELETE", path, options)
        while token := page["metadata"].get("continue"):
            page = self.request("DELETE", f"{path}&{urlencode({'continue': token})}", options)

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        home = self.access.kubeconfig.parent
        done = subprocess.run(
            [self.access.kubectl, *arguments],
            env={"KUBECONFIG": str(self.access.kubeconfig), "HOME": str(home)},
            input=stdin or "",
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise KubeError(0, f"kubectl {' '.join(map(str, arguments))}: {done.stderr.strip()}")
        return done.stdout

    def ready(self) -> bool:
        try:
            self._send("GET", "/readyz", None, {})
        except (KubeError, urllib3.exceptions.HTTPError):
            return False
        return True

    def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json"
    ) -> Object:
        return dict(json.loads(self._send(method, path, body, {"Content-Type": content_type})))

    def _if_found(self, method: str, path: str, body: Any = None) -> Object | None:
        try:
            return self.request(method, path, body)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    def _send(self, method: str, path: str, body: Any, headers: dict[str, str]) -> bytes:
        response = self._http.request(
            method,
            self.access.endpoint + path,
            body=None if body is None else json.dumps(body),
            headers={"Authorization": f"Bearer {self.access.token}", **headers},
        )
        if response.status >= 400:
            raise KubeError(response.status, f"{method} {path}: {response.data.decode()}")
        return response.data

    def serves(self, resource: str) -> bool:
        if resource not in self._resources:
            self._discover()
        return resource in self._resources

    def _path(self, name: str, namespace: str | None, *rest: str | None) -> str:
        if name not in self._resources:
            self._discover()
        if not (resource := self._resources.get(name)):
            raise KubeError(404, f"the cluster has no resource {name}")
        scope = f"namespaces/{namespace}" if resource.namespaced and namespace else None
        return "/".join(filter(None, (resource.root, scope, resource.plural, *rest)))

    def _discover(self) -> None:
        for api in ("/api", "/apis"):
            for group in json.loads(self._send("GET", api, None, {"Accept": DISCOVERY}))["items"]:
                # The preferred version comes first, and need not have every resource of its group.
                for version in group["versions"]:
                    parts = (api, group["metadata"].get("name"), version["version"])
                    root = "/".join(filter(None, parts))
                    for each in version.get("resources", []):
                        resource = _Resource(root, each["resource"], each["scope"] == "Namespaced")
                        self._resources.setdefault(resource.plural, resource)
                        self._resources.setdefault(each["responseKind"]["kind"], resource)
