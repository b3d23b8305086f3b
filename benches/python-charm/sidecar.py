"""The baseline for ../sidecar, on ops and chisme.

It applies its objects only in the hooks that could change them, and observes only the relation
events that could bring news. It loads none of the charm libraries that a published charm would.
"""

import json
import logging
import os
from pathlib import Path

import jinja2
import ops
import yaml
from charmed_kubeflow_chisme.kubernetes import KubernetesResourceHandler

logger = logging.getLogger(__name__)
CONFIG_FILE = "/etc/server/config.yaml"


class SidecarCharm(ops.CharmBase):
    """Runs a server under Pebble, with two CRDs and five relations."""

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        # Otherwise each debug line of the HTTP client costs a call of juju-log.
        logging.getLogger().setLevel(logging.INFO)
        for event in (self.on.install, self.on.config_changed, self.on.upgrade_charm):
            framework.observe(event, self._apply)
        framework.observe(self.on["server"].pebble_ready, self._tend)
        for name in ("upstream", "database", "logging"):
            framework.observe(self.on[name].relation_changed, self._tend)
        for name in ("api", "metrics", "database", "logging"):
            framework.observe(self.on[name].relation_created, self._publish)

    def _apply(self, event: ops.EventBase) -> None:
        if self.unit.is_leader():
            KubernetesResourceHandler(
                field_manager="lightkube",
                template_files=["templates/crds.yaml.j2", "templates/access.yaml.j2"],
                context={"app_name": self.app.name, "namespace": self.model.name},
                logger=logger,
            ).apply(force=True)
        self.unit.set_ports(int(self.config["port"]))
        self._publish(event)
        self._tend(event)

    def _publish(self, event: ops.EventBase) -> None:
        port = self.config["port"]
        topology = json.dumps({"model": self.model.name, "application": self.app.name})
        jobs = json.dumps([{"static_configs": [{"targets": [f"*:{port}"]}]}])
        wanted = {
            "api": {"name": self.app.name, "port": str(port)},
            "metrics": {"scrape_metadata": topology, "scrape_jobs": jobs},
            "database": {"database": self.app.name, "requested-secrets": '["password"]'},
            "logging": {"metadata": topology},
        }
        relations = [relation for name in wanted for relation in self.model.relations[name]]
        for relation in [event.relation] if isinstance(event, ops.RelationEvent) else relations:
            if self.unit.is_leader():
                relation.data[self.app].update(wanted[relation.name])
            if relation.name == "metrics" and (binding := self.model.get_binding(relation)):
                address = str(binding.network.bind_address)
                relation.data[self.unit]["prometheus_scrape_unit_address"] = address

    def _tend(self, _: ops.EventBase) -> None:
        containers = os.environ.get("KUBECHARM_CONTAINERS_DIR", "/charm/containers")
        socket = Path(containers, "server", "pebble.socket")
        pebble = ops.pebble.Client(str(socket))
        try:
            plan = pebble.get_plan()
        except ops.pebble.ConnectionError:
            self.unit.status = ops.WaitingStatus("Waiting for the container")
            return
        layer = ops.pebble.Layer(self._layer())
        if plan.services != layer.services or plan.log_targets.keys() != layer.log_targets.keys():
            pebble.add_layer("server", layer, combine=True)
        settings = self._render("config.yaml.j2", self._upstream() | self._database())
        if not plan.services or pebble.pull(CONFIG_FILE).read() != settings:
            pebble.push(CONFIG_FILE, settings, make_dirs=True)
            pebble.restart_services(["server"])
        self.unit.status = ops.ActiveStatus()

    def _render(self, name: str, context: dict[str, object]) -> str:
        template = jinja2.Template(Path("templates", name).read_text(encoding="utf-8"))
        return str(template.render(config=self.config, **context))

    def _layer(self) -> str:
        targets = {}
        for relation in self.model.relations["logging"]:
            for unit in relation.units:
                if endpoint := relation.data[unit].get("endpoint"):
                    target = {"override": "replace", "type": "loki", "services": ["all"]}
                    targets[unit.name] = target | {"location": json.loads(endpoint)["url"]}
        return self._render("layer.yaml.j2", {}) + "\n" + yaml.safe_dump({"log-targets": targets})

    def _upstream(self) -> dict[str, object]:
        relation = self.model.get_relation("upstream")
        return {"upstream": relation and dict(relation.data[relation.app])}

    def _database(self) -> dict[str, object]:
        relation = self.model.get_relation("database")
        if not relation or "secret-user" not in (sent := relation.data[relation.app]):
            return {}
        user = self.model.get_secret(id=sent["secret-user"]).get_content(refresh=True)
        return {"database": {"endpoints": sent["endpoints"].split(","), **user}}


if __name__ == "__main__":
    ops.main(SidecarCharm)
