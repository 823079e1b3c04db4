from oneflow_iree.testing.lit_config import configure

configure(config, lit_config)
