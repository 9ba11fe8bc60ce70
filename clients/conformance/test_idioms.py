"""Programs that assert what only their language has, such as threads or task cancellation."""

from drivers import CLIENTS, run_program
from servers import FAILS, call, says, words

RULES = [
    {"when": "slow", "replies": [says("One two three four five", pace="100ms")]},
    {"when": "endless", "replies": [words(gate_after=1)]},
    {
        "when": "coat",
        "replies": [{"output": [call("weather", city=it) for it in ("Oslo", "Rome")]}],
    },
    {"when": "capital", "replies": [{"output": [{"text": "Hm."}, {"text": '{"city": "Oslo"}'}]}]},
    {"when": "Stormy", "replies": [*[says("It began. ", ending=FAILS)] * 2, says("Done.")]},
]


def pytest_generate_tests(metafunc):
    clients = metafunc.config.option.languages
    paths = [path for it in clients for path in sorted(CLIENTS.glob(f"{it}/tests/idioms/*.*"))]
    metafunc.parametrize("path", paths, ids=lambda path: path.name)


def test_idiom(serve, tmp_path, path):
    service, upstream = serve(says("Done."), rules=RULES)
    client = path.relative_to(CLIENTS).parts[0]

    printed = run_program(client, tmp_path / path.name, path.read_text(), service)

    assert printed == f"{upstream.count('creates')} creates\n"
