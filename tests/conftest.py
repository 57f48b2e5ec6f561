import pytest
from judged import JudgedCluster
from stored import abridge_catalog, abridged, store

from joiner_sandbox.sandbox import Options, Sandbox

LOG_LINES = 40


@pytest.fixture(scope="session")
def shared_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def whole_catalog(shared_sandbox):
    """An abridged one takes its place in the cluster, and outlives a reset."""
    return abridge_catalog(shared_sandbox)


@pytest.fixture
def sandbox(shared_sandbox, whole_catalog, request):
    """An empty cluster, with Joiner deployed under the test's `parameters` marks."""
    parameters = {}
    for mark in reversed(list(request.node.iter_markers("parameters"))):
        parameters.update(mark.kwargs)
    shared_sandbox.reset(**parameters)
    return shared_sandbox


@pytest.fixture(scope="module")
def audited_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("audited"), Options(audits_changes=True)) as sandbox:
        abridge_catalog(sandbox)
        yield sandbox


@pytest.fixture
def cluster(audited_sandbox):
    """An empty cluster, whose history is judged by the gate's table."""
    audited_sandbox.reset()
    yield (cluster := JudgedCluster(audited_sandbox))
    cluster.check()


@pytest.fixture
def catalog(sandbox, whole_catalog):
    """Stores the catalog with every instance type, for this test alone."""
    store(sandbox, whole_catalog)
    yield whole_catalog
    store(sandbox, abridged(whole_catalog))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps each worker to one sandbox at a time: the shared one never stops, so it starts last."""
    items.sort(key=lambda item: "shared_sandbox" in item.fixturenames)
    for item in items:
        if "shared_sandbox" not in item.fixturenames:
            # One worker takes the whole file, so that its fixtures are made once.
            item.add_marker(pytest.mark.xdist_group(item.path.name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Adds the end of each function's log to a failure's report."""
    report = yield
    sandbox = item.funcargs.get("sandbox") or item.funcargs.get("audited_sandbox")
    if report.failed and sandbox:
        for name in [*sandbox.stack.functions, "sandbox"]:
            lines = [entry.get("text", str(entry)) for entry in sandbox.logs(name)[-LOG_LINES:]]
            report.sections.append((f"{sandbox.directory}/logs/{name}.log", "\n".join(lines)))
    return report
