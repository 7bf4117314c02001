package imagefile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/decode"
)

// A PodImage is one image that a kubelet would pull for a pod.
type PodImage struct {
	Reference string
	// Pointer is the field's place in the object, as a JSON patch names it.
	Pointer string
	// Holder is the list's path and the name of the container or volume, which stay the same when the list is reordered.
	Holder string
}

// maxPodImages bounds the work that one object can ask for.
const maxPodImages = 256

// InPods lists the images of the containers and volumes in an object, which is JSON as an API server sends it.
//
// Like Read, it looks everywhere, and so needs no list of the kinds that hold a pod. Unlike Read, it takes no other field that is
// called image: a patch must not touch a Ceph volume's, or a pod's status. It keeps no tree, so a large object takes little memory.
func InPods(object []byte) ([]PodImage, error) {
	if len(object) == 0 {
		return nil, nil
	}
	p := &podScan{decoder: json.NewDecoder(bytes.NewReader(object))}
	p.decoder.UseNumber()
	if err := p.value(nil); err != nil {
		return nil, fmt.Errorf("reading the object: %w", err)
	}
	return p.images, nil
}

type podScan struct {
	decoder *json.Decoder
	images  []PodImage
}

// value reads the value at a path of keys and indexes.
func (p *podScan) value(path []string) error {
	if len(path) > decode.MaxYAMLNesting {
		return fmt.Errorf("it is nested more than %d deep", decode.MaxYAMLNesting)
	}
	opening, err := p.decoder.Token()
	if _, nested := opening.(json.Delim); err != nil || !nested {
		return err
	}
	for i := 0; p.decoder.More() && err == nil; i++ {
		if opening == json.Delim('[') {
			err = p.item(append(path, strconv.Itoa(i)))
		} else {
			err = p.field(path)
		}
	}
	if err != nil {
		return err
	}
	_, err = p.decoder.Token() // the closing bracket
	return err
}

func (p *podScan) field(path []string) error {
	key, err := p.decoder.Token()
	if err != nil {
		return err
	}
	return p.value(append(path, fmt.Sprint(key)))
}

func (p *podScan) item(path []string) error {
	list := path[max(len(path)-2, 0)]
	switch list {
	case "containers", "initContainers", "ephemeralContainers":
		var container struct{ Name, Image string }
		if err := p.decoder.Decode(&container); err != nil {
			return err
		}
		return p.add(path, "/image", container.Name, container.Image)
	case "volumes":
		var volume struct {
			Name  string
			Image struct{ Reference string }
		}
		if err := p.decoder.Decode(&volume); err != nil {
			return err
		}
		return p.add(path, "/image/reference", volume.Name, volume.Image.Reference)
	}
	return p.value(path)
}

// maxPointer is far more than the deepest field of a CronJob takes.
const maxPointer = 1 << 10

// add notes the image in a field of the item at path.
func (p *podScan) add(path []string, field, name, reference string) error {
	// A template may leave the image for another webhook to fill in. The API server takes no pod without one.
	if strings.TrimSpace(reference) == "" {
		return nil
	}
	var pointer strings.Builder
	for _, step := range path {
		pointer.WriteString("/" + strings.ReplaceAll(strings.ReplaceAll(step, "~", "~0"), "/", "~1"))
	}
	list := pointer.String()[:strings.LastIndex(pointer.String(), "/")]
	pointer.WriteString(field)
	if len(p.images) == maxPodImages || pointer.Len() > maxPointer {
		return fmt.Errorf("it has more than %d images, or one at a path of more than %d bytes", maxPodImages, maxPointer)
	}
	p.images = append(p.images, PodImage{reference, pointer.String(), list + " " + strconv.Quote(name)})
	return nil
}
