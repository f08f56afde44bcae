package pretrained

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/graphtrain/graphtrain/data"
)

// channels is a value for each colour, which a file may give as one number.
type channels [3]float64

func (c *channels) UnmarshalJSON(text []byte) error {
	var one float64
	var list []float64
	switch {
	case string(text) == "null":
	case json.Unmarshal(text, &one) == nil:
		*c = channels{one, one, one}
	case json.Unmarshal(text, &list) == nil && len(list) == len(c):
		*c = channels(list)
	default:
		return errors.New("a mean or a deviation needs a number for each of 3 colours")
	}
	return nil
}

func (c channels) times(factor float64) channels {
	return channels{c[0] * factor, c[1] * factor, c[2] * factor}
}

// inUnits brings bytes to the libraries' scale of 0 to 1, without the noise of the last digits.
func (c channels) inUnits() channels {
	for i := range c {
		c[i] = math.Round(c[i]/255*1e12) / 1e12
	}
	return c
}

// timmSettings is the part of timm's pretrained_cfg that concerns images.
type timmSettings struct {
	Input     []int    `json:"input_size"`
	Filter    string   `json:"interpolation"`
	CropShare float64  `json:"crop_pct"`
	CropMode  string   `json:"crop_mode"`
	Mean      channels `json:"mean"`
	Std       channels `json:"std"`
}

func timmPreprocessing(config []byte) (data.Preprocessing, error) {
	s := timmSettings{[]int{3, 224, 224}, "bicubic", 0.875, "center", channels{0.485, 0.456, 0.406}, channels{0.229, 0.224, 0.225}}
	var file struct {
		Settings json.RawMessage `json:"pretrained_cfg"`
	}
	if err := json.Unmarshal(config, &file); err != nil {
		return data.Preprocessing{}, err
	}
	if file.Settings == nil { // older files have them at the top
		file.Settings = config
	}
	if err := json.Unmarshal(file.Settings, &s); err != nil {
		return data.Preprocessing{}, err
	}
	if len(s.Input) != 3 || s.Input[0] != 3 || s.Input[1] != s.Input[2] {
		return data.Preprocessing{}, errors.New("input_size is not a square of 3 colours")
	}
	if s.CropMode != "center" && s.CropMode != "squash" {
		return data.Preprocessing{}, fmt.Errorf("crop_mode is %.40q, not center or squash", s.CropMode)
	}
	return data.Preprocessing{
		Resize: beforeCrop(s.Input[1], s.CropShare), Squash: s.CropMode == "squash", Filter: s.Filter, Size: s.Input[1],
		RoundToEven: true, Mean: s.Mean.times(255), Std: s.Std.times(255),
	}, nil
}

func beforeCrop(size int, share float64) int {
	return int(min(max(float64(size)/share, 0), math.MaxInt32))
}

func forTimm(p data.Preprocessing) timmSettings {
	s := timmSettings{[]int{3, p.Size, p.Size}, p.Filter, float64(p.Size) / float64(p.Resize), "center",
		channels(p.Mean).inUnits(), channels(p.Std).inUnits()}
	if beforeCrop(p.Size, s.CropShare) != p.Resize { // the quotient fell just short
		s.CropShare = math.Nextafter(s.CropShare, 0)
	}
	if p.Squash {
		s.CropMode = "squash"
	}
	return s
}

// extent is a size in transformers' settings. What a bare number means depends on the processor.
type extent struct {
	Shorter int `json:"shortest_edge,omitempty"`
	Longer  int `json:"longest_edge,omitempty"`
	Height  int `json:"height,omitempty"`
	Width   int `json:"width,omitempty"`
	bare    int
}

func (e *extent) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	*e = extent{}
	if json.Unmarshal(text, &e.bare) == nil {
		return nil
	}
	type fields extent
	return json.Unmarshal(text, (*fields)(e))
}

// Pillow's numbers for its filters.
const (
	pillowBilinear = 2
	pillowBicubic  = 3
)

// processorSettings is a preprocessor_config.json.
type processorSettings struct {
	Type       string   `json:"image_processor_type"`
	FormerType string   `json:"feature_extractor_type,omitempty"`
	Resizes    bool     `json:"do_resize"`
	Size       extent   `json:"size"`
	Filter     int      `json:"resample"`
	Crops      bool     `json:"do_center_crop"`
	Crop       extent   `json:"crop_size"`
	CropShare  float64  `json:"crop_pct,omitempty"`
	Rescales   bool     `json:"do_rescale"`
	Factor     float64  `json:"rescale_factor"`
	Normalises bool     `json:"do_normalize"`
	Mean       channels `json:"image_mean"`
	Std        channels `json:"image_std"`
	ToRGB      bool     `json:"do_convert_rgb"`
	Square     *bool    `json:"default_to_square,omitempty"`
	Pads       bool     `json:"do_pad,omitempty"`
	PadSize    any      `json:"pad_size,omitempty"`
}

// readProcessor fills in the defaults of the processor that the file names, or else of the usual one.
func readProcessor(text []byte, usual string) (processorSettings, error) {
	var named processorSettings
	if err := json.Unmarshal(text, &named); err != nil {
		return named, err
	}
	kind := cmp.Or(named.Type, named.FormerType, usual)
	for _, suffix := range []string{"Fast", "Pil", "ImageProcessor", "FeatureExtractor"} {
		kind = strings.TrimSuffix(kind, suffix)
	}
	half := channels{0.5, 0.5, 0.5}
	s := processorSettings{
		Resizes: true, Filter: pillowBicubic, Rescales: true, Factor: 1.0 / 255, Normalises: true, Mean: half, Std: half,
	}
	switch kind {
	case "ViT":
		s.Size.bare, s.Filter, s.Square = 224, pillowBilinear, new(true)
	case "ConvNext":
		s.Size.bare, s.CropShare = 384, 0.875
	case "Bit":
		s.Size.bare, s.Crops, s.Crop.bare = 224, true, 224
		s.Mean, s.Std = channels{0.48145466, 0.4578275, 0.40821073}, channels{0.26862954, 0.26130258, 0.27577711}
	default:
		return s, fmt.Errorf("the processor %.40q is not ViT's, ConvNext's or Bit's", kind)
	}
	err := json.Unmarshal(text, &s)
	s.Type = kind
	return s, err
}

func transformersPreprocessing(text []byte, usual string) (data.Preprocessing, error) {
	s, err := readProcessor(text, usual)
	if err != nil {
		return data.Preprocessing{}, err
	}
	p := data.Preprocessing{
		Resize: cmp.Or(s.Size.bare, s.Size.Shorter, s.Size.Height),
		Squash: s.Size.Height != 0 || s.Size.bare != 0 && s.Square != nil && *s.Square,
		Filter: cmp.Or(map[int]string{pillowBilinear: "bilinear", pillowBicubic: "bicubic"}[s.Filter],
			fmt.Sprint("number ", s.Filter)),
	}
	p.Size = p.Resize
	const convNextSquashesFrom = 384
	switch {
	case !s.Resizes || s.Size.Longer != 0 || s.Size.Height != s.Size.Width || s.Crops && s.Crop.Height != s.Crop.Width:
		return p, errors.New("they are not resized to a square")
	case s.Pads && s.PadSize != nil:
		return p, errors.New("do_pad pads them")
	case s.Type == "ConvNext" && s.Crops && cmp.Or(s.Crop.bare, s.Crop.Height) != p.Size:
		return p, errors.New("do_center_crop crops them a second time")
	case s.Type == "ConvNext" && p.Size >= convNextSquashesFrom:
		p.Squash = true
	case s.Type == "ConvNext":
		p.Resize = beforeCrop(p.Size, s.CropShare)
	case s.Crops:
		p.Size = cmp.Or(s.Crop.bare, s.Crop.Height)
	case !p.Squash:
		return p, errors.New("they are not cropped to a square")
	}
	if !s.Rescales {
		s.Factor = 1
	}
	if !s.Normalises {
		s.Mean, s.Std = channels{}, channels{1, 1, 1}
	}
	p.Mean, p.Std = s.Mean.times(1/s.Factor), s.Std.times(1/s.Factor)
	return p, nil
}

// forTransformers names Bit's processor where there is a crop, as that one can state any.
func forTransformers(p data.Preprocessing) processorSettings {
	s := processorSettings{
		Type: "BitImageProcessor", Resizes: true, Size: extent{Shorter: p.Resize}, Filter: pillowBicubic,
		Crops: true, Crop: extent{Height: p.Size, Width: p.Size}, Rescales: true, Factor: 1.0 / 255,
		Normalises: true, Mean: channels(p.Mean).inUnits(), Std: channels(p.Std).inUnits(), ToRGB: true,
	}
	if p.Filter == "bilinear" {
		s.Filter = pillowBilinear
	}
	if p.Squash {
		s.Size = extent{Height: p.Resize, Width: p.Resize}
	}
	if p.Squash && p.Resize == p.Size {
		s.Type, s.Crops = "ViTImageProcessor", false
	}
	return s
}
