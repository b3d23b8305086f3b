"""The shipped interfaces, with the libraries from PyPI as the other side.

A scenario is fixed before it starts, so each library first answers a request written here. A check
then gives it the charm's real request, and requires the same answer.
"""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

import ops
import pytest
from canonical_service_mesh.interfaces import istio_ingress_config as authorizer
from charmlibs.interfaces import istio_ingress_route as istio
from charmlibs.interfaces import service_mesh as mesh
from charmlibs.interfaces import tls_certificates as tls
from charmlibs.interfaces.certificate_transfer import CertificateTransferProvides
from charmlibs.interfaces.k8s_backup_target import K8sBackupTargetRequirer, K8sBackupTargetSpec
from charmlibs.interfaces.tracing import TracingEndpointProvider
from cosl import JujuTopology
from cosl.rules import AlertRules, generic_alert_groups
from object_storage import S3Provider
from ops import testing
from serialized_data_interface import SerializedDataInterface

from related import APP, Side, literal, relate, shipped
from sandbox import MODEL
from support import Object, assert_same

with warnings.catch_warnings():
    # Its models put `Field()` where pydantic ignores it.
    warnings.filterwarnings("ignore", "The '(default|exclude)' attribute with value")
    from dpcharmlibs import interfaces as data

# The libraries' own uses of deprecated calls.
pytestmark = pytest.mark.filterwarnings(
    "ignore:JujuVersion.from_environ", "ignore::pydantic.warnings.PydanticDeprecationWarning"
)

CA_KEY = tls.PrivateKey.generate()
CA, OTHER_CA = (
    tls.Certificate.generate_self_signed_ca(
        tls.CertificateRequestAttributes(common_name=name), CA_KEY, timedelta(days=2)
    )
    for name in ("one", "two")
)
# Jinja sorts without regard to case.
AUTHORITIES = sorted([str(CA), str(OTHER_CA)], key=str.lower)
# YAML and Jinja would each make something else of it.
PASSWORD = "007: {{ 7 * 7 }} #'\"\\é"
LABELS = {"istio.io/dataplane-mode": "ambient"}
URLS = {"otlp_http": "http://tempo.test:4318", "otlp_grpc": "tempo.test:4317"}
STORE = {
    "access-key": "12e3",
    "secret-key": PASSWORD,
    "namespace": MODEL,
    "port": 9000,
    "secure": True,
    "service": APP,
}
STORE_TYPES = dict.fromkeys(STORE, "string") | {"port": "number", "secure": "boolean"}
SERVICE = {"service-name": APP, "service-port": "8888"}
SERVICE_TYPES = dict.fromkeys(SERVICE, "string")
BACKUP = {
    "include-namespaces": ["a"],
    "include-resources": ["secrets"],
    "exclude-namespaces": ["b"],
    "exclude-resources": ["pods"],
    "label-selector": {"tier": "1"},
    "include-cluster-resources": False,
    "ttl": "24h",
}


@dataclass
class Case:
    use: str
    # Acts as the other charm, and returns what its library read. ops holds observers weakly, so a
    # library's own handlers run only if the charm keeps it.
    library: Callable[[ops.CharmBase, ops.Relation], object]
    arguments: Object = field(default_factory=dict)
    library_reads: object = None
    charm_reads: Object = field(default_factory=dict)
    # Stands in for the charm's bag, where the library waits for it.
    request: Object = field(default_factory=dict)
    role: str = "provides"


def run(case, ours):
    """Returns what the library read from our side, and its own side afterwards."""
    relation = testing.Relation(
        "rel", remote_app_name=APP, remote_app_data=ours.app, remote_units_data={0: ours.unit}
    )
    endpoint = {"interface": shipped()[case.use].interface}
    meta = {"name": "remote", case.role: {"rel": endpoint, "absent": endpoint}}
    context = testing.Context(ops.CharmBase, meta=meta)
    state = testing.State(leader=True, relations=[relation], model=testing.Model(MODEL))
    with context, context(context.on.relation_changed(relation, remote_unit=0), state) as manager:
        read = case.library(manager.charm, manager.charm.model.get_relation("rel"))
        state = manager.run()
    after = state.get_relation(relation.id)
    secrets = {secret.id: secret.latest_content for secret in state.secrets}
    side = Side(unit=dict(after.local_unit_data))
    for key, value in after.local_app_data.items():
        if value in secrets:
            side.secrets[key] = secrets[value]
        else:
            side.app[key] = value
    return read, side


def s3(charm, relation):
    provider = charm.library = S3Provider(charm, "rel")
    assert provider.is_protocol_ready(relation)
    asked = provider.fetch_relation_data([relation.id], ["bucket", "path"])[relation.id]
    answer = {
        "access-key": "12e3",
        "secret-key": PASSWORD,
        "endpoint": "https://s3.test:9000/",
        "region": "north",
        "s3-uri-style": "path",
        "tls-ca-chain": AUTHORITIES,
    }
    provider.set_storage_connection_info(relation.id, asked | answer)
    return asked


def database(charm, relation):
    provider = charm.library = data.ResourceProviderEventHandler(
        charm, "rel", data.RequirerCommonModel
    )
    (request,) = provider.requests(relation)
    response = data.ResourceProviderModel(
        resource=request.resource,
        salt="0123456789abcdef",
        endpoints="one.test:1234,two.test:1235",
        read_only_endpoints="three.test:1236",
        username="089",
        password=PASSWORD,
        uris="db://one.test:1234/orders",
        tls=True,
        tls_ca=str(CA),
    )
    provider.set_response(relation.id, response)
    return [request.resource, request.extra_user_roles]


def database_case(use):
    return Case(
        use,
        database,
        {"database": "'orders'", "roles": "['admin', 'backup']"},
        library_reads=["orders", "admin,backup"],
        charm_reads={
            "host": "one.test",
            "port": 1234,
            "username": "089",
            "password": PASSWORD,
            "database": "orders",
            "endpoints": ["one.test:1234", "two.test:1235"],
            "read-only-endpoints": ["three.test:1236"],
            "uris": "db://one.test:1234/orders",
            "tls": True,
            "ca": str(CA),
        },
        request={"database": "orders"},
    )


def gateway_case(has_tls):
    def gateway(charm, relation):
        provider = charm.library = istio.IstioIngressRouteProvider(charm, "rel")
        provider.update_ingress_address(external_host="gateway.test", tls_enabled=has_tls)
        return provider.get_config(relation)

    http = istio.Listener(port=443 if has_tls else 80, protocol=istio.ProtocolType.HTTP)
    grpc = istio.Listener(port=9090, protocol=istio.ProtocolType.GRPC)
    root = istio.PathModifier(type=istio.PathModifierType.ReplacePrefixMatch, value="/")

    def route(name, service, **more):
        path = istio.HTTPPathMatch(type=istio.HTTPPathMatchType.PathPrefix, value=f"/{name}")
        return istio.HTTPRoute(
            name=name,
            listener=http,
            backends=[istio.BackendRef(service=service, port=3000)],
            matches=[istio.HTTPRouteMatch(path=path)],
            **more,
        )

    rewrite = istio.URLRewriteFilter(urlRewrite=istio.URLRewriteSpec(path=root))
    store = istio.GRPCRoute(
        name="store",
        listener=grpc,
        backends=[istio.BackendRef(service=APP, port=9090)],
        matches=[istio.GRPCRouteMatch(method=istio.GRPCMethodMatch(service="shop.Store"))],
    )
    routes = [
        {"name": "ui", "prefix": "/ui", "port": 3000, "rewrite": "/"},
        {"name": "api", "prefix": "/api", "port": 3000, "service": "other"},
    ]
    grpc_routes = [{"name": "store", "grpc-service": "shop.Store", "port": 9090}]
    return Case(
        "istio-ingress-route",
        gateway,
        {"routes": literal(routes), "grpc-routes": literal(grpc_routes)},
        library_reads=istio.IstioIngressRouteConfig(
            model=MODEL,
            listeners=[http, grpc],
            http_routes=[route("ui", APP, filters=[rewrite]), route("api", "other")],
            grpc_routes=[store],
        ),
        charm_reads={"host": "gateway.test", "tls": has_tls},
    )


def beacon(charm, relation):
    provider = charm.library = mesh.ServiceMeshProvider(charm, LABELS, mesh.MeshType.istio, "rel")
    provider.update_relations()
    return provider.mesh_info()


def policy(target_type, endpoint, **more):
    return mesh.MeshPolicy(
        source_namespace=MODEL,
        source_app_name="remote",
        target_namespace=MODEL,
        target_app_name=APP,
        target_type=target_type,
        endpoints=[endpoint],
        **more,
    )


def mesh_member(charm, relation):
    rules = [
        mesh.AppPolicy(relation="rel", endpoints=[mesh.Endpoint(ports=[80], methods=["GET"])]),
        mesh.UnitPolicy(relation="rel", ports=[9100]),
    ]
    member = mesh.ServiceMeshConsumer(charm, "rel", "rel", "absent", rules, auto_join=False)
    charm.library = member
    member.update_service_mesh()
    return [member.labels(), member.mesh_type()]


def member_policy(to, **endpoint):
    return {
        "source-app": APP,
        "source-model": MODEL,
        "model": MODEL,
        "app": "remote",
        "service": "",
        "selector": {},
        "to": to,
        "endpoints": [{"hosts": [], "ports": [], "methods": [], "paths": []} | endpoint],
    }


def routed(charm, relation):
    requirer = charm.library = istio.IstioIngressRouteRequirer(charm, "rel")
    http = istio.Listener(port=80, protocol=istio.ProtocolType.HTTP)
    path = istio.HTTPPathMatch(type=istio.HTTPPathMatchType.PathPrefix, value="/ui")
    route = istio.HTTPRoute(
        name="ui",
        listener=http,
        backends=[istio.BackendRef(service="web", port=3000)],
        matches=[istio.HTTPRouteMatch(path=path)],
    )
    requirer.submit_config(
        istio.IstioIngressRouteConfig(model="shop", listeners=[http], http_routes=[route])
    )
    return [requirer.external_host, requirer.tls_enabled]


def gateway_with_authorizer(charm, relation):
    provider = authorizer.IngressConfigProvider(charm.model.relations, charm.app, "rel")
    provider.publish("gatekeeper.test", "8080", "grpc", ["cookie"], ["x-user"], ["a"], ["b"])
    return provider.get_ext_authz_provider_name()


def istiod(charm, relation):
    requirer = authorizer.IngressConfigRequirer(charm.model.relations, charm.app, "rel")
    requirer.publish_ext_authz_provider_name(relation, "ext_authz-market")
    sent = requirer.get_provider_ext_authz_info(relation)
    if requirer.is_fake_authz_config(relation):
        return "no authorizer"
    return sent and [
        sent.ext_authz_service_name,
        sent.ext_authz_port,
        sent.ext_authz_protocol,
        sent.include_headers_in_check,
    ]


def host_alerts(charm, relation):
    """Requires cosl's rules, but for the words of their annotations, and returns their names."""
    bag = relation.data[relation.app]
    if not bag:
        return None
    topology = JujuTopology.from_dict(json.loads(bag["scrape_metadata"]))
    theirs = AlertRules(query_type="promql", topology=topology)
    theirs.add(generic_alert_groups.application_rules, group_name_prefix=topology.identifier)

    def without_words(groups):
        return [[rule | {"annotations": None} for rule in group["rules"]] for group in groups]

    ours = json.loads(bag["alert_rules"])
    assert_same(without_words(theirs.as_dict()["groups"]), without_words(ours["groups"]))
    return [rule["alert"] for rule in ours["groups"][0]["rules"]]


def authority(charm, relation):
    provider = charm.library = tls.TLSCertificatesProvidesV4(charm, "rel")
    found = []
    for request in provider.get_outstanding_certificate_requests():
        csr = request.certificate_signing_request
        signed = csr.sign(CA, CA_KEY, timedelta(days=1))
        found.append([signed.common_name, signed.sans_dns, signed.sans_ip, request.is_ca])
    return found


def transfer(charm, relation):
    CertificateTransferProvides(charm, "rel").add_certificates(set(AUTHORITIES))


def tempo(charm, relation):
    provider = charm.library = TracingEndpointProvider(charm, relation_name="rel")
    provider.publish_receivers(list(URLS.items()))
    return sorted(provider.requested_protocols())


def backup(charm, relation):
    return K8sBackupTargetRequirer(charm, "rel").get_backup_spec(APP, "backup", MODEL)


def serialized_case(use, role, sender, types, sent=None, **more):
    """The library has `role`, and checks what the role `sender` sends against `types`."""
    schema = {
        "type": "object",
        "properties": {key: {"type": kind} for key, kind in types.items()},
        "required": list(types),
    }

    def library(charm, relation):
        interface = SerializedDataInterface(charm, "rel", {"v1": {sender: schema}}, {"v1"}, role)
        interface.send_versions(relation)
        if sent:
            interface.send_data(sent)
        return interface.get_data().get((relation, relation.app))

    return Case(use, library, request={"_supported_versions": "[v1]"}, role=role, **more)


CASES = {
    "s3": Case(
        "s3",
        s3,
        {"bucket": "'orders'", "path": "'daily'"},
        library_reads={"bucket": "orders", "path": "daily"},
        charm_reads={
            "access-key": "12e3",
            "secret-key": PASSWORD,
            "url": "https://s3.test:9000/",
            "endpoint": "s3.test:9000",
            "secure": True,
            "bucket": "orders",
            "path": "daily",
            "region": "north",
            "uri-style": "path",
            "ca": "\n".join(AUTHORITIES),
        },
        request={
            "version": "1",
            "bucket": "orders",
            "path": "daily",
            "requested-secrets": json.dumps(["access-key", "secret-key"]),
        },
    ),
    "mysql": database_case("mysql"),
    "postgresql": database_case("postgresql"),
    "gateway": gateway_case(has_tls=False),
    "tls_gateway": gateway_case(has_tls=True),
    "authorities": Case(
        "certificate-transfer",
        transfer,
        charm_reads={"certificates": AUTHORITIES, "bundle": "\n".join(AUTHORITIES) + "\n"},
        request={"version": "1"},
    ),
    "tracing": Case(
        "tracing",
        tempo,
        {"protocols": literal(list(URLS))},
        library_reads=sorted(URLS),
        charm_reads={"urls": URLS},
    ),
    "backup": Case(
        "k8s-backup-target",
        backup,
        {name: literal(value) for name, value in BACKUP.items()},
        library_reads=K8sBackupTargetSpec(**{k.replace("-", "_"): v for k, v in BACKUP.items()}),
        role="requires",
    ),
    "store": serialized_case(
        "object-storage",
        "provides",
        "provides",
        STORE_TYPES,
        STORE,
        charm_reads=STORE | {"endpoint": f"{APP}.{MODEL}:9000"},
    ),
    "own_store": serialized_case(
        "object-storage-provider",
        "requires",
        "provides",
        STORE_TYPES,
        arguments={k: literal(STORE[k]) for k in ("port", "access-key", "secret-key", "secure")},
        library_reads=STORE,
    ),
    "service": serialized_case(
        "k8s-service",
        "provides",
        "provides",
        SERVICE_TYPES,
        SERVICE,
        charm_reads={"name": APP, "port": 8888},
    ),
    "own_service": serialized_case(
        "k8s-service-provider",
        "requires",
        "provides",
        SERVICE_TYPES,
        arguments={"port": "8888"},
        library_reads=SERVICE,
    ),
    "pilot": serialized_case(
        "istio-pilot-ingress",
        "provides",
        "requires",
        {"service": "string", "port": "integer", "prefix": "string", "rewrite": "string"},
        arguments={"port": "'3000'", "prefix": "'/ui'", "rewrite": "'/'"},
        library_reads={"service": APP, "port": 3000, "prefix": "/ui", "rewrite": "/"},
    ),
    "bare_pilot": serialized_case(
        "istio-pilot-ingress",
        "provides",
        "requires",
        {"service": "string", "port": "integer", "prefix": "string"},
        arguments={"port": "3000", "prefix": "'/ui'"},
        library_reads={"service": APP, "port": 3000, "prefix": "/ui"},
    ),
    "mesh": Case(
        "service-mesh",
        beacon,
        {
            "policies": [
                {"from": "relations.backup", "to": "'unit'", "ports": "[8080]"},
                {
                    "from": "relations.own_service",
                    "service": "'api'",
                    "ports": "[8888]",
                    "methods": "['GET']",
                    "paths": "['/v1']",
                },
            ]
        },
        library_reads=[
            policy("unit", mesh.Endpoint(ports=[8080])),
            policy(
                "app",
                mesh.Endpoint(ports=[8888], methods=["GET"], paths=["/v1"]),
                target_service="api",
            ),
        ],
        charm_reads={"labels": LABELS, "type": "istio"},
    ),
    "beacon": Case(
        "service-mesh-provider",
        mesh_member,
        {"labels": literal(LABELS)},
        library_reads=[LABELS, mesh.MeshType.istio],
        charm_reads={
            "policies": [
                member_policy("app", ports=[80], methods=["GET"]),
                member_policy("unit", ports=[9100]),
            ]
        },
        role="requires",
    ),
    "own_gateway": Case(
        "istio-ingress-route-provider",
        routed,
        {"host": "'gateway.test'", "tls": "true"},
        library_reads=["gateway.test", True],
        charm_reads={
            "model": "shop",
            "listeners": [{"port": 80, "protocol": "HTTP"}],
            "routes": [
                {
                    "name": "ui",
                    "listener": 80,
                    "hostnames": [],
                    "matches": [{"path": {"type": "PathPrefix", "value": "/ui"}}],
                    "filters": [],
                    "backends": [{"name": "web", "namespace": "shop", "port": 3000}],
                }
            ],
            "grpc-routes": [],
        },
        role="requires",
    ),
    "authorizer": Case(
        "istio-ingress-config",
        gateway_with_authorizer,
        library_reads="ext_authz-remote",
        charm_reads={
            "enabled": True,
            "host": "gatekeeper.test",
            "port": 8080,
            "protocol": "grpc",
            "check-headers": ["cookie"],
            "upstream-headers": ["x-user"],
            "allow-headers": ["a"],
            "deny-headers": ["b"],
        },
    ),
    "own_authorizer": Case(
        "istio-ingress-config-provider",
        istiod,
        {"host": "'gatekeeper.test'", "port": "8080", "check-headers": "['cookie']"},
        library_reads=["gatekeeper.test", "8080", "http", ["cookie"]],
        charm_reads={"name": "ext_authz-market"},
        role="requires",
    ),
    "no_authorizer": Case(
        "istio-ingress-config-provider", istiod, library_reads="no authorizer", role="requires"
    ),
    "metrics": Case(
        "prometheus",
        host_alerts,
        {"ports": "[9100]", "host-alerts": "true"},
        library_reads=["HostDown", "HostMetricsMissing"],
        role="requires",
    ),
    # No answer can be written beforehand for a key that the charm has yet to make.
    "certificates": Case(
        "tls-certificates",
        authority,
        {"names": literal(["shop.test", "www.shop.test", "192.0.2.7"])},
        library_reads=[["shop.test", {"shop.test", "www.shop.test"}, {"192.0.2.7"}, False]],
    ),
}
ANSWERED = [name for name, case in CASES.items() if case.charm_reads]


def essence(side):
    """Leaves out a database's record of the request, which has a random salt."""
    app = {key: text for key, text in side.app.items() if key != "data" or "salt" not in text}
    return [app, side.unit, side.secrets]


@pytest.fixture(scope="module")
def answers():
    return {name: run(case, Side(case.request))[1] for name, case in CASES.items()}


@pytest.fixture(scope="module")
def outcomes(answers, tmp_path_factory):
    relations = {name: {"use": case.use, "with": case.arguments} for name, case in CASES.items()}
    return relate(relations, answers, tmp_path_factory.mktemp("interfaces"))


@pytest.mark.parametrize("name", CASES)
def test_the_library_reads_and_answers_the_charm(name, answers, outcomes):
    read, answer = run(CASES[name], outcomes[name])
    assert_same(CASES[name].library_reads, read)
    assert_same(essence(answers[name]), essence(answer))


@pytest.mark.parametrize("name", ANSWERED)
def test_the_charm_reads_the_library(name, outcomes):
    assert_same(CASES[name].charm_reads, outcomes[name].read)
    assert outcomes[name].ready


@pytest.mark.parametrize("name", ["s3", "mysql", "postgresql"])
def test_credentials_travel_in_a_secret(name, outcomes):
    _, answer = run(CASES[name], outcomes[name])
    assert any(PASSWORD in content.values() for content in answer.secrets.values())
    assert PASSWORD not in answer.app.values()
