class GradientQuantizer:
    is_packed: bool
    can_pack: bool
