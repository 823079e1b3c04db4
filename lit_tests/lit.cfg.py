from oneflow_iree.testing.lit_config import configure

config.name = "oneflow-iree"
configure(config, lit_config)
