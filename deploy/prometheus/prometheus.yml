global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Each name gives every replica's address: in Compose, and in the namespace of the Kubernetes manifests.
scrape_configs:
  - job_name: sidecart-worker
    dns_sd_configs: [{names: [worker], type: A, port: 9400}]
  - job_name: sidecart-learner
    dns_sd_configs: [{names: [learner], type: A, port: 9400}]
  - job_name: sidecart-gateway
    dns_sd_configs: [{names: [gateway], type: A, port: 9400}]
