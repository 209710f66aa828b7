from ..._absent import absent

__getattr__ = absent(__name__, "Textures TexturesAtlas TexturesUV TexturesVertex")
