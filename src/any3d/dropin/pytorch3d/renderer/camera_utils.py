from .._absent import absent

__getattr__ = absent(__name__, "camera_to_eye_at_up")
