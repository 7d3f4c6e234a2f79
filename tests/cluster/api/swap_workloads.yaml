# Objects written the loose way that real repositories are, where each controller's normalisation shows.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {revision: "1", empty: ""}
spec:
  replicas: ${REPLICAS}
  paused: false
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      creationTimestamp: null
      labels: {app: web}
      annotations: {}
    spec:
      securityContext: {}
      nodeSelector: {}
      tolerations: []
      hostNetwork: false
      initContainers:
        - name: setup
          image: web:1
          ports: [{containerPort: 9000}]
      containers:
        - name: web
          image: web:1
          imagePullPolcy: Always
          args: []
          ports: [{containerPort: 8080, name: http}, {containerPort: 53, protocol: UDP}]
          env:
            - {name: EMPTY, value: ""}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          envFrom: [{configMapRef: {name: settings}}]
          resources:
            requests:
              cpu: ${CPU}
              memory: 0.5Gi
            limits: {cpu: 1, memory: 1024Mi}
          readinessProbe: {httpGet: {port: http}, initialDelaySeconds: 0}
          volumeMounts: [{name: token, mountPath: /token, readOnly: false}]
      volumes:
        - {name: token, secret: {secretName: token, defaultMode: 0440}}
        - {name: scratch, emptyDir: {}}
status: {}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers: [{name: db, image: "db:1", ports: [{containerPort: 5432}]}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1024Mi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      tolerations: [{operator: Exists, key: ""}]
      containers: [{name: agent, image: "agent:1"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: "web:1"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers: [{name: backup, image: "db:1"}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http}, {name: metrics, port: 9090}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny}
spec:
  podSelector: {}
  ingress: []
  egress: [{}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 0.5}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 0
  selector:
    matchLabels: {app: web}
---
apiVersion: v1
kind: Secret
metadata: {name: mixed}
data: {a: YQ==}
stringData: {b: second, empty: ""}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
imagePullSecrets: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:${SUFFIX}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {example.com/nothing: "true"}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "system:web"}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: web}]
