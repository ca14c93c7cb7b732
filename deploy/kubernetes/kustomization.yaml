# docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gateway

images:
  - name: notification-gateway
    newName: registry.example.com/notification-gateway
    newTag: 0.1.0

resources:
  - namespace.yaml
  - redis.yaml
  - api.yaml
  - worker.yaml
  - generated/templates.json

# These get a hash in their names, so a change rolls the pods. Templates do not: they reload by themselves.
configMapGenerator:
  - name: gateway-settings
    files: [gateway.toml]
  - name: redis-scripts
    files: [start-redis]

secretGenerator:
  - name: gateway-secrets
    files:
      - secrets/keys__app__secret
      - secrets/keys__admin__secret
      - secrets/webhook__secret
      - secrets/email__password
      - secrets/sms__auth_token
  - name: gateway-redis
    files: [secrets/redis-password]

patches:
  - path: pod.yaml
    target: { kind: Deployment }
  - path: generated/templates-volume.json
    target: { kind: Deployment }
