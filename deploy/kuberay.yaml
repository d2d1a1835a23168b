# Four shards behind two gateways. docs/cluster.md says what to make first: the image, the Secrets
# `streamplg-ray` and `streamplg-config`, and storage that many machines can mount.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: streamplg-state}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 120Gi}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: streamplg}
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec: &pod
        automountServiceAccountToken: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 10001
          fsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
        volumes:
          - {name: ray, emptyDir: {}}
          - {name: state, persistentVolumeClaim: {claimName: streamplg-state}}
          - {name: config, secret: {secretName: streamplg-config, defaultMode: 0440}}
        containers:
          - &ray
            name: ray
            image: streamplg:cluster
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
            env:
              - {name: HOME, value: /tmp}
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom: {secretKeyRef: {name: streamplg-ray, key: token}}
              # A lost machine is noticed in 2 to 5 s, and not in 15.
              - {name: RAY_health_check_initial_delay_ms, value: "0"}
              - {name: RAY_health_check_period_ms, value: "500"}
              - {name: RAY_health_check_timeout_ms, value: "1000"}
              - {name: RAY_health_check_failure_threshold, value: "3"}
            resources: {limits: {cpu: "1", memory: 2Gi}}
            volumeMounts: [{name: ray, mountPath: /tmp/ray}]
            # KubeRay's own probes need wget, which the image lacks. Ray checks its machines itself.
            livenessProbe: {exec: {command: ["true"]}}
            readinessProbe: {exec: {command: ["true"]}}
  workerGroupSpecs:
    # Two CPUs more than there are shards, so that a lost pod's shards have somewhere to go.
    - groupName: shards
      replicas: 3
      minReplicas: 3
      maxReplicas: 3
      rayStartParams: {num-cpus: "2"}
      template:
        spec:
          <<: *pod
          containers:
            - <<: *ray
              resources: {limits: {cpu: "2", memory: 18Gi}}
              volumeMounts:
                - {name: ray, mountPath: /tmp/ray}
                - {name: state, mountPath: /state}
    # A gateway is a Ray driver, so it runs beside a Ray worker that takes no shard.
    - groupName: first-gateway
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          labels: {streamplg: gateway}
        spec:
          <<: *pod
          containers:
            - *ray
            - &gateway
              <<: *ray
              name: gateway
              command:
                - streamplg
                - cluster
                - --ray=streamplg-head-svc:6379
                - --config=/etc/streamplg/node.toml
                - --listen=tcp://0.0.0.0:5555
                - --publish=tcp://0.0.0.0:5556
                - --requests=tcp://0.0.0.0:5557
                - --metrics=0.0.0.0:9464
                - --insecure-metrics
              args: [--shards=4, --state-dir=/state/streamplg]
              resources: {limits: {cpu: "2", memory: 2Gi}}
              volumeMounts:
                - {name: ray, mountPath: /tmp/ray}
                - {name: config, mountPath: /etc/streamplg, readOnly: true}
              # /ready fails while any shard is down, when the others should still be served.
              startupProbe: {httpGet: {path: /ready, port: 9464}, periodSeconds: 2, failureThreshold: 300}
              livenessProbe: {tcpSocket: {port: 9464}}
              readinessProbe: {tcpSocket: {port: 9464}}
    - groupName: more-gateways
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          labels: {streamplg: gateway}
        spec:
          <<: *pod
          containers:
            - *ray
            - <<: *gateway
              args: [--join]
---
# The gateways refuse to start unless the config has keys. For sensors outside Kubernetes, make the
# type LoadBalancer.
apiVersion: v1
kind: Service
metadata: {name: streamplg}
spec:
  selector: {streamplg: gateway}
  ports:
    - {name: listen, port: 5555}
    - {name: publish, port: 5556}
    - {name: requests, port: 5557}
---
# Ray's ports are open only to its own pods, and the metrics only to the namespace `monitoring`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: streamplg}
spec:
  podSelector: &own
    matchLabels: {ray.io/cluster: streamplg}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: *own}]
    - ports: [{port: 5555}, {port: 5556}, {port: 5557}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 9464}]
