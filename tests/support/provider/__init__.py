"""A scripted provider on loopback that speaks all four wire formats, and refuses what the real ones refuse.

with Provider() as provider:
    provider.script([Think("Let me look."), Call("bash", command="ls")], Say("Two files."))
    ...
    assert not provider.refused
"""

from tests.support.provider.replies import Call, CutOff, Drop, Fail, Hold, Raw, Say, Think
from tests.support.provider.server import APIS, Provider

__all__ = ["APIS", "Call", "CutOff", "Drop", "Fail", "Hold", "Provider", "Raw", "Say", "Think"]
