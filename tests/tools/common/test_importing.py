import asyncio

from tools.common import importing

# The package gives a second thread the time to enter it through `inner`, which is what the MCP SDK's size does.
FILES = {
    "slow_package/__init__.py": "import time; time.sleep(0.1); READY = True; from slow_package.inner import NAME",
    "slow_package/inner.py": "import slow_package; NAME = 'tea'; from slow_package import READY",
    "enters_at_the_top.py": "from slow_package import NAME",
    "enters_further_in.py": "import time; time.sleep(0.03); import slow_package.inner; from slow_package import NAME",
}


async def test_two_modules_that_need_one_package_load_at_once(tmp_path, monkeypatch):
    (tmp_path / "slow_package").mkdir()
    for name, source in FILES.items():
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    modules = await asyncio.gather(*map(importing.load, ("enters_at_the_top", "enters_further_in")))
    assert [module.NAME for module in modules] == ["tea", "tea"]
