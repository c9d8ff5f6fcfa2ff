package validation

import (
	"net"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// checkStorageSource validates a volume source that names storage outside the Pod, such as nfs. chosen is the source's field name.
func checkStorageSource(p fieldValidator, chosen string, s *corev1.VolumeSource) {
	switch at := p.child(chosen); chosen {
	case "hostPath":
		checkHostPath(at, s.HostPath)
	case "nfs":
		checkNFS(at, s.NFS)
	case "gitRepo":
		at.child("repository").requireValue(s.GitRepo.Repository)
		at.child("directory").checkFormat(s.GitRepo.Directory, relativePath)
	case "gcePersistentDisk":
		p.child("persistentDisk", "pdName").requireValue(s.GCEPersistentDisk.PDName)
		between(p.child("persistentDisk", "partition"), s.GCEPersistentDisk.Partition, 0, 255)
	case "awsElasticBlockStore":
		at.child("volumeID").requireValue(s.AWSElasticBlockStore.VolumeID)
		between(at.child("partition"), s.AWSElasticBlockStore.Partition, 0, 255)
	case "iscsi":
		checkISCSI(at, s.ISCSI)
	case "glusterfs":
		at.child("endpoints").requireValue(s.Glusterfs.EndpointsName)
		at.child("path").requireValue(s.Glusterfs.Path)
	case "flocker":
		checkFlocker(at, s.Flocker)
	case "rbd":
		at.child("monitors").requireItems(len(s.RBD.CephMonitors))
		at.child("image").requireValue(s.RBD.RBDImage)
	case "cinder":
		at.child("volumeID").requireValue(s.Cinder.VolumeID)
		checkSecretName(at, s.Cinder.SecretRef)
	case "cephFS":
		p.child("cephfs", "monitors").requireItems(len(s.CephFS.Monitors))
	case "quobyte":
		checkQuobyte(at, s.Quobyte)
	case "fc":
		checkFibreChannel(at, s.FC)
	case "flexVolume":
		checkFlexVolume(at, s.FlexVolume)
	case "azureFile":
		at.child("secretName").requireValue(s.AzureFile.SecretName)
		at.child("shareName").requireValue(s.AzureFile.ShareName)
	case "azureDisk":
		checkAzureDisk(at, s.AzureDisk)
	case "vsphereVolume":
		at.child("volumePath").requireValue(s.VsphereVolume.VolumePath)
	case "photonPersistentDisk":
		at.child("pdID").requireValue(s.PhotonPersistentDisk.PdID)
	case "portworxVolume":
		at.child("volumeID").requireValue(s.PortworxVolume.VolumeID)
	case "storageos":
		at.child("volumeName").requiredFormat(s.StorageOS.VolumeName, dnsLabel)
		at.child("volumeNamespace").optionalFormat(s.StorageOS.VolumeNamespace, dnsLabel)
		checkSecretName(at, s.StorageOS.SecretRef)
	case "scaleIO":
		at.child("gateway").requireValue(s.ScaleIO.Gateway)
		at.child("system").requireValue(s.ScaleIO.System)
		at.child("volumeName").requireValue(s.ScaleIO.VolumeName)
	}
}

// checkPersistentSource validates a PersistentVolume's source. It applies the rules for the same source in a Pod, and also
// checks the fields that only a PersistentVolume has, such as the namespace of a secretRef.
func checkPersistentSource(p fieldValidator, spec *corev1.PersistentVolumeSpec, name string) {
	s := &spec.PersistentVolumeSource
	chosen := p.firstSetField(oneVolumeTypeMessage,
		optionalField{"hostPath", s.HostPath != nil}, optionalField{"gcePersistentDisk", s.GCEPersistentDisk != nil},
		optionalField{"awsElasticBlockStore", s.AWSElasticBlockStore != nil}, optionalField{"glusterfs", s.Glusterfs != nil},
		optionalField{"flocker", s.Flocker != nil}, optionalField{"nfs", s.NFS != nil}, optionalField{"rbd", s.RBD != nil}, optionalField{"quobyte", s.Quobyte != nil},
		optionalField{"cephFS", s.CephFS != nil}, optionalField{"iscsi", s.ISCSI != nil}, optionalField{"cinder", s.Cinder != nil}, optionalField{"fc", s.FC != nil},
		optionalField{"flexVolume", s.FlexVolume != nil}, optionalField{"azureFile", s.AzureFile != nil}, optionalField{"vsphereVolume", s.VsphereVolume != nil},
		optionalField{"photonPersistentDisk", s.PhotonPersistentDisk != nil}, optionalField{"portworxVolume", s.PortworxVolume != nil},
		optionalField{"azureDisk", s.AzureDisk != nil}, optionalField{"scaleIO", s.ScaleIO != nil}, optionalField{"local", s.Local != nil},
		optionalField{"storageos", s.StorageOS != nil}, optionalField{"csi", s.CSI != nil})
	if s.FlexVolume != nil { // kube-apiserver allows flexVolume together with another source, so drop that error
		at := p.child("flexVolume")
		*p.errs = slices.DeleteFunc(*p.errs, func(err *field.Error) bool { return err.Field == at.path.String() })
		checkFlexVolume(at, &corev1.FlexVolumeSource{Driver: s.FlexVolume.Driver, Options: s.FlexVolume.Options})
	}
	inPod := corev1.VolumeSource{
		HostPath: s.HostPath, NFS: s.NFS, GCEPersistentDisk: s.GCEPersistentDisk, AWSElasticBlockStore: s.AWSElasticBlockStore,
		Flocker: s.Flocker, Quobyte: s.Quobyte, FC: s.FC, VsphereVolume: s.VsphereVolume, PhotonPersistentDisk: s.PhotonPersistentDisk,
		PortworxVolume: s.PortworxVolume, AzureDisk: s.AzureDisk,
	}
	switch at := p.child(chosen); chosen {
	case "":
		p.required("must specify a volume type")
	case "local":
		at.child("path").requiredFormat(s.Local.Path, noBacksteps)
		if spec.NodeAffinity == nil {
			p.child("nodeAffinity").required("Local volume requires node affinity")
		}
	case "csi":
		checkCSISource(at, s.CSI)
	case "glusterfs":
		inPod.Glusterfs = &corev1.GlusterfsVolumeSource{EndpointsName: s.Glusterfs.EndpointsName, Path: s.Glusterfs.Path}
		at.child("endpointsNamespace").nilOrFormat(s.Glusterfs.EndpointsNamespace, dnsLabel)
	case "rbd":
		inPod.RBD = &corev1.RBDVolumeSource{CephMonitors: s.RBD.CephMonitors, RBDImage: s.RBD.RBDImage}
	case "cephFS":
		inPod.CephFS = &corev1.CephFSVolumeSource{Monitors: s.CephFS.Monitors}
	case "iscsi":
		inPod.ISCSI = &corev1.ISCSIVolumeSource{
			TargetPortal: s.ISCSI.TargetPortal, IQN: s.ISCSI.IQN, Lun: s.ISCSI.Lun, InitiatorName: s.ISCSI.InitiatorName,
			DiscoveryCHAPAuth: s.ISCSI.DiscoveryCHAPAuth, SessionCHAPAuth: s.ISCSI.SessionCHAPAuth,
		}
		checkInitiatorLength(at.child("targetportal"), name, s.ISCSI.InitiatorName, s.ISCSI.TargetPortal)
		if secret := s.ISCSI.SecretRef; secret != nil {
			inPod.ISCSI.SecretRef = &corev1.LocalObjectReference{}
			at.child("secretRef", "name").requireValue(secret.Name)
		}
	case "cinder":
		inPod.Cinder = &corev1.CinderVolumeSource{VolumeID: s.Cinder.VolumeID}
		if secret := s.Cinder.SecretRef; secret != nil {
			inPod.Cinder.SecretRef = &corev1.LocalObjectReference{Name: secret.Name}
			at.child("secretRef", "namespace").requireValue(secret.Namespace)
		}
	case "flexVolume":
		return
	case "azureFile":
		inPod.AzureFile = &corev1.AzureFileVolumeSource{SecretName: s.AzureFile.SecretName, ShareName: s.AzureFile.ShareName}
		if namespace := s.AzureFile.SecretNamespace; namespace != nil {
			at.child("secretNamespace").requireValue(*namespace)
		}
	case "scaleIO":
		inPod.ScaleIO = &corev1.ScaleIOVolumeSource{Gateway: s.ScaleIO.Gateway, System: s.ScaleIO.System, VolumeName: s.ScaleIO.VolumeName}
	case "storageos":
		inPod.StorageOS = &corev1.StorageOSVolumeSource{VolumeName: s.StorageOS.VolumeName, VolumeNamespace: s.StorageOS.VolumeNamespace}
		if secret := s.StorageOS.SecretRef; secret != nil {
			inPod.StorageOS.SecretRef = &corev1.LocalObjectReference{Name: secret.Name}
			at.child("secretRef", "namespace").requireValue(secret.Namespace)
		}
	}
	checkStorageSource(p, chosen, &inPod)
}

func checkSecretName(source fieldValidator, ref *corev1.LocalObjectReference) {
	if ref != nil {
		source.child("secretRef", "name").requireValue(ref.Name)
	}
}

// iscsiName maps the prefix of an iSCSI name to the name's pattern (RFC 3721 and RFC 3980). The patterns are as loose as
// kube-apiserver's.
var iscsiName = map[string]*regexp.Regexp{
	"iqn": regexp.MustCompile(`iqn\.\d{4}-\d{2}\.[[:alnum:].-]+:[^,;*&$|\s]+$`),
	"eui": regexp.MustCompile(`^eui.[[:alnum:]]{16}$`),
	"naa": regexp.MustCompile(`^naa.[[:alnum:]]{32}$`),
}

func iscsiQualifiedName(name string) []string {
	if form := iscsiName[name[:min(3, len(name))]]; form == nil || !form.MatchString(name) {
		return []string{"must be valid format starting with iqn, eui, or naa"}
	}
	return nil
}

func checkISCSI(p fieldValidator, source *corev1.ISCSIVolumeSource) {
	p.child("targetPortal").requireValue(source.TargetPortal)
	p.child("iqn").requiredFormat(source.IQN, iscsiQualifiedName)
	p.child("initiatorname").nilOrFormat(source.InitiatorName, iscsiQualifiedName)
	between(p.child("lun"), source.Lun, 0, 255)
	if (source.DiscoveryCHAPAuth || source.SessionCHAPAuth) && source.SecretRef == nil {
		p.child("secretRef").required("")
	}
}

// checkInitiatorLength limits the length of <volume>:<targetPortal> in an iSCSI volume that sets initiatorName. The kubelet
// uses that string to name an iSCSI interface.
func checkInitiatorLength(p fieldValidator, volume string, initiator *string, portal string) {
	if initiator != nil && len(volume)+len(":")+len(portal) > 64 {
		p.invalid(volume, "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters if iscsi.initiatorName is specified.")
	}
}

func checkFlocker(p fieldValidator, source *corev1.FlockerVolumeSource) {
	switch countSet(source.DatasetName != "", source.DatasetUUID != "") {
	case 0:
		p.required("one of datasetName and datasetUUID is required")
	case 2:
		p.invalid("resource", "datasetName and datasetUUID can not be specified simultaneously")
	}
	if strings.Contains(source.DatasetName, "/") {
		p.child("datasetName").invalid(source.DatasetName, "must not contain '/'")
	}
}

func checkQuobyte(p fieldValidator, source *corev1.QuobyteVolumeSource) {
	const form = "must be a host:port pair or multiple pairs separated by commas"
	p.child("volume").requireValue(source.Volume)
	switch {
	case source.Registry == "":
		p.child("registry").required(form)
	case len(source.Tenant) > 64:
		p.child("tenant").required("must be a UUID and may not exceed a length of 64 characters")
	default:
		for address := range strings.SplitSeq(source.Registry, ",") {
			if _, _, err := net.SplitHostPort(address); err != nil {
				p.child("registry").invalid(source.Registry, form)
			}
		}
	}
}

func checkFibreChannel(p fieldValidator, source *corev1.FCVolumeSource) {
	switch countSet(len(source.TargetWWNs) > 0, len(source.WWIDs) > 0) {
	case 0:
		p.child("targetWWNs").required("must specify either targetWWNs or wwids, but not both")
	case 2:
		p.child("targetWWNs").invalid(source.TargetWWNs, "targetWWNs and wwids can not be specified simultaneously")
	}
	switch {
	case len(source.TargetWWNs) == 0:
	case source.Lun == nil:
		p.child("lun").required("lun is required if targetWWNs is specified")
	default:
		between(p.child("lun"), *source.Lun, 0, 255)
	}
}

func checkFlexVolume(p fieldValidator, source *corev1.FlexVolumeSource) {
	p.child("driver").requireValue(source.Driver)
	for _, key := range sortedKeys(source.Options) {
		domain, _, _ := strings.Cut(strings.ToLower(key), "/")
		if domain = "." + domain; strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io") {
			p.child("options").key(key).invalid(key, "kubernetes.io and k8s.io namespaces are reserved")
		}
	}
}

func checkAzureDisk(p fieldValidator, source *corev1.AzureDiskVolumeSource) {
	p.child("diskName").requireValue(source.DiskName)
	p.child("diskURI").requireValue(source.DataDiskURI)
	nilOrOneOf(p.child("cachingMode"), source.CachingMode, "None", "ReadOnly", "ReadWrite")
	nilOrOneOf(p.child("kind"), source.Kind, "Dedicated", "Managed", "Shared")
	start, form := "https://", "https://{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd"
	if ptr.Deref(source.Kind, "") == corev1.AzureManagedDisk {
		start, form = "/subscriptions/", "/subscriptions/{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}"
	}
	if source.Kind != nil && !strings.HasPrefix(source.DataDiskURI, start) {
		oneOf(p.child("diskURI"), source.DataDiskURI, form)
	}
}
