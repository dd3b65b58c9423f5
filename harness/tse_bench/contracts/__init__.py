"""What plugins provide, and the types that they exchange. `tse_bench` exports the main names.

- `systems`: extractors, separators, enhancers, views, selectors, generators and groundings
- `scoring`: judges and metrics
- `suites`: trials and their audio
- `downloads`: what `prepare` fetches
- `registration` and `options`: how a plugin registers these, and what users may set
- `weights`: the option type for a model's files
- `tables` and `notes`: what output formats receive
"""
