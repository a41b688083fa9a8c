import asyncio
import threading

from tools.files.disk import on_path


async def test_files_that_hang_leave_the_shared_threads_free(context):
    mount_is_back = threading.Event()
    hung = [asyncio.create_task(on_path(context, "a", "read", lambda _: mount_is_back.wait())) for _ in range(40)]
    await asyncio.sleep(0)
    try:
        assert await asyncio.wait_for(asyncio.to_thread(str, "free"), 30) == "free"
    finally:
        mount_is_back.set()
        await asyncio.gather(*hung)
