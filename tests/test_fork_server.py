"""The tests' own shortcut: a forked `cmh` must behave like one that was started."""

import pytest
from rig.sandbox import Sandbox


@pytest.mark.parametrize(
    "arguments", [["--help"], ["show", "退款"], ["show", "nothing"], ["--no-such-option"]]
)
def test_it_prints_the_same_and_exits_the_same(sandbox, repo, fork_server, arguments):
    repo.write_card("退款.md", "退款必须经过账务服务。")
    assert fork_server.can_run(sandbox.env)
    forked = sandbox.attempt(sandbox.cmh, *arguments, cwd=repo.path)
    started = Sandbox.attempt(sandbox, sandbox.cmh, *arguments, cwd=repo.path)
    assert forked.stdout or forked.stderr
    assert (forked.returncode, forked.stdout) == (started.returncode, started.stdout)
    assert forked.stderr == started.stderr


def test_another_locale_gets_a_process_of_its_own(sandbox, fork_server):
    assert not fork_server.can_run(sandbox.env | {"LC_ALL": "zh_CN.GBK"})
