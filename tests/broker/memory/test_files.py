import asyncio

from broker.memory.files import MemoryFiles


async def test_a_server_and_a_standalone_run_that_write_at_once_lose_no_note(tmp_path):
    async def add(files, note):
        async with files.lock:
            await files.rewrite(None, lambda text: f"{text}- {note}\n")

    both = MemoryFiles(tmp_path, str), MemoryFiles(tmp_path, str)
    await asyncio.gather(*(add(both[number % 2], number) for number in range(8)))
    assert sorted((await both[0].read(None)).splitlines()) == [f"- {number}" for number in range(8)]
