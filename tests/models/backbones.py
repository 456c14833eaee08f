"""Tiny networks of each family, with random weights."""

_TOKENS = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
_STAGES = {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}
_WINDOWS = {"embed_dim": 2, "depths": [2, 1, 1, 2], "num_heads": [1] * 4}
NETWORKS = {
    "ResNet": _STAGES | {"embedding_size": 8},
    "RegNet": _STAGES | {"embedding_size": 8, "groups_width": 8},
    "ConvNext": _STAGES,
    "ConvNextV2": _STAGES,
    "Swin": _WINDOWS,
    "Swinv2": _WINDOWS,
    "Dinov2": _TOKENS | {"patch_size": 14},
    "Dinov2WithRegisters": _TOKENS | {"patch_size": 14},
    "DINOv3ViT": _TOKENS | {"num_register_tokens": 4},
    "ViT": _TOKENS | {"hidden_size": 8},
    "DeiT": _TOKENS,
    "CLIPVision": _TOKENS,
    "SiglipVision": _TOKENS | {"hidden_size": 8},
    "IJepa": _TOKENS,
}


def small_backbone(folder, family, seed=0):
    import torch
    import transformers

    torch.manual_seed(seed)
    config = getattr(transformers, f"{family}Config")(**NETWORKS.get(family, _TOKENS))
    network = getattr(transformers, f"{family}Model")(config)
    with torch.no_grad():  # Many weights start equal, which would hide a change in their order.
        for weights in network.parameters():
            weights += 0.02 * torch.randn_like(weights)
    network.save_pretrained(folder)
    return str(folder)
