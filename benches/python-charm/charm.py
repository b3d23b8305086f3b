"""The benchmark's baseline: a manifest charm written the usual way, on ops and chisme."""

import json
import logging
from pathlib import Path

import jinja2
import ops
from charmed_kubeflow_chisme.kubernetes import KubernetesResourceHandler
from charmed_kubeflow_chisme.lightkube.batch import delete_many
from lightkube.generic_resource import load_in_cluster_generic_resources

logger = logging.getLogger(__name__)


class ManifestCharm(ops.CharmBase):
    """Applies the templates that `work.json` lists, and deletes them on removal."""

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        # Otherwise each debug line of the HTTP client costs a call of juju-log.
        logging.getLogger().setLevel(logging.INFO)
        for event in (
            self.on.install,
            self.on.leader_elected,
            self.on.config_changed,
            self.on.upgrade_charm,
        ):
            framework.observe(event, self._apply)
        framework.observe(self.on.remove, self._remove)

    def _handler(self) -> KubernetesResourceHandler:
        work = json.loads(Path("work.json").read_text(encoding="utf-8"))
        context: dict[str, object] = {"app_name": self.app.name, "namespace": self.model.name}
        context |= {"config": self.config, **work["context"]}
        for name, expression in work["computed"].items():
            context[name] = jinja2.Environment().compile_expression(expression)(context)
        handler = KubernetesResourceHandler(
            field_manager="lightkube", template_files=work["files"], context=context, logger=logger
        )
        load_in_cluster_generic_resources(handler.lightkube_client)
        return handler

    def _apply(self, _: ops.EventBase) -> None:
        if not self.unit.is_leader():
            self.unit.status = ops.WaitingStatus("Waiting for leadership")
            return
        self.unit.status = ops.MaintenanceStatus("Applying")
        self._handler().apply(force=True)
        self.unit.status = ops.ActiveStatus()

    def _remove(self, _: ops.EventBase) -> None:
        self.unit.status = ops.MaintenanceStatus("Removing")
        handler = self._handler()
        delete_many(handler.lightkube_client, handler.render_manifests())


if __name__ == "__main__":
    ops.main(ManifestCharm)
