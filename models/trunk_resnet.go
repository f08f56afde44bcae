package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/bits"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// resNetShape is a ResNet as torchvision lays it out, with a bottleneck's stride on its 3×3 convolution.
type resNetShape struct {
	bottleneck bool
	depths     []int
	// The channels that the stem and each stage put out.
	stem   int
	widths []int
}

// resNetNames gives a library's modules for a convolution and its norm.
type resNetNames struct {
	stem     [2]string
	layer    func(stage, block, layer int) [2]string
	shortcut func(stage, block int) [2]string
}

var timmResNetNames = resNetNames{
	stem: [2]string{"conv1", "bn1"},
	layer: func(stage, block, layer int) [2]string {
		module := fmt.Sprintf("layer%d.%d.", stage+1, block)
		return [2]string{fmt.Sprint(module, "conv", layer+1), fmt.Sprint(module, "bn", layer+1)}
	},
	shortcut: func(stage, block int) [2]string {
		module := fmt.Sprintf("layer%d.%d.downsample.", stage+1, block)
		return [2]string{module + "0", module + "1"}
	},
}

var transformersResNetNames = resNetNames{
	stem: convLayer("embedder.embedder"),
	layer: func(stage, block, layer int) [2]string {
		return convLayer(fmt.Sprintf("encoder.stages.%d.layers.%d.layer.%d", stage, block, layer))
	},
	shortcut: func(stage, block int) [2]string {
		return convLayer(fmt.Sprintf("encoder.stages.%d.layers.%d.shortcut", stage, block))
	},
}

func convLayer(module string) [2]string {
	return [2]string{module + ".convolution", module + ".normalization"}
}

func resNetTrunk(c trunkConfig) (*Trunk, error) {
	if c.Transformers == "resnet" {
		return transformersResNet(c)
	}
	// Other names, such as resnet50d or resnext50_32x4d, are other architectures.
	s, known := map[string]resNetShape{
		"resnet18":  {depths: []int{2, 2, 2, 2}},
		"resnet34":  {depths: []int{3, 4, 6, 3}},
		"resnet50":  {depths: []int{3, 4, 6, 3}, bottleneck: true},
		"resnet101": {depths: []int{3, 4, 23, 3}, bottleneck: true},
		"resnet152": {depths: []int{3, 8, 36, 3}, bottleneck: true},
	}[c.Timm]
	if !known {
		return nil, nil
	}
	s.stem, s.widths = 64, []int{64, 128, 256, 512}
	if err := c.timmArguments("avg", map[string]any{"layers": &s.depths, "channels": &s.widths}); err != nil {
		return nil, err
	}
	if s.bottleneck {
		for i := range s.widths {
			s.widths[i] *= 4
		}
	}
	return s.trunk(&Trunk{Classifier: "fc"}, timmResNetNames)
}

func transformersResNet(c trunkConfig) (*Trunk, error) {
	settings := struct {
		Layer            string `json:"layer_type"`
		Depths           []int  `json:"depths"`
		Stem             int    `json:"embedding_size"`
		Widths           []int  `json:"hidden_sizes"`
		Activation       string `json:"hidden_act"`
		Channels         int    `json:"num_channels"`
		StrideFirstStage bool   `json:"downsample_in_first_stage"`
		StrideFirstLayer bool   `json:"downsample_in_bottleneck"`
	}{"bottleneck", []int{3, 4, 6, 3}, 64, []int{256, 512, 1024, 2048}, "relu", 3, false, false}
	err := json.Unmarshal(c.text, &settings)
	if err == nil && settings.Layer != "basic" {
		err = checkSetting("layer_type", settings.Layer, "bottleneck")
	}
	if err := cmp.Or(err,
		checkSetting("hidden_act", settings.Activation, "relu"),
		checkSetting("num_channels", settings.Channels, 3),
		checkSetting("downsample_in_first_stage", settings.StrideFirstStage, false),
		checkSetting("downsample_in_bottleneck", settings.StrideFirstLayer, false),
	); err != nil {
		return nil, err
	}
	s := resNetShape{settings.Layer == "bottleneck", settings.Depths, settings.Stem, settings.Widths}
	return s.trunk(&Trunk{Classifier: "classifier.1", Class: "ResNetForImageClassification", Prefix: "resnet.",
		Processor: "ConvNextImageProcessor"}, transformersResNetNames)
}

func (s resNetShape) trunk(t *Trunk, names resNetNames) (*Trunk, error) {
	const maxStages = 8
	if err := cmp.Or(
		checkSizes("number of stages", maxStages, len(s.depths)),
		checkSetting("number of widths", len(s.widths), len(s.depths)),
		checkSizes("depths", maxTrunkDepth, s.depths...),
		checkSizes("widths", maxTrunkWidth, append([]int{s.stem}, s.widths...)...),
	); err != nil {
		return nil, err
	}
	for _, width := range s.widths {
		if s.bottleneck && width%4 != 0 {
			return nil, fmt.Errorf("a bottleneck's width must be a multiple of 4, not %d", width)
		}
	}
	t.Width, t.smallest, t.features = s.widths[len(s.widths)-1], 8, s.features
	t.DefaultTune, t.tunings = tuneAll, imageTunings(0.01, 0.1)
	s.fillTable(t, names)
	return t, nil
}

func (s resNetShape) features(x gb.Tensor, _ adapters) gb.Tensor {
	r := Residual{Project: true}
	stem := x.Graph().Enter("stem")
	x = r.Conv("a", x, s.stem, 7, 2).Relu()
	x = nn.MaxPool{Size: 3, Stride: 2, Padding: nn.Centered}.Apply("pool", x)
	stem.Leave()
	// With one filter to start from, Stages passes 2 to the power of the stage.
	x = Stages(x, func(name string, x gb.Tensor, power, stride int) gb.Tensor {
		width := s.widths[bits.TrailingZeros(uint(power))]
		if s.bottleneck {
			return r.Bottleneck(name, x, width/4, stride)
		}
		return r.Basic(name, x, width, stride)
	}, 1, s.depths...)
	return nn.GlobalAvgPool{}.Apply("pool", x)
}

func (s resNetShape) fillTable(t *Trunk, names resNetNames) {
	store := func(scope string, modules [2]string, in, out, size int) {
		t.storeConv(scope+"/conv", modules[0], in, out, size)
		t.storeBatchNorm(scope+"/norm", modules[1], out)
	}
	store("stem/a", names.stem, 3, s.stem, 7)
	in := s.stem
	for stage, out := range s.widths {
		for block := range s.depths[stage] {
			scope := fmt.Sprintf("stage%d/block%d/", stage+1, block+1)
			if s.bottleneck {
				store(scope+"a", names.layer(stage, block, 0), in, out/4, 1)
				store(scope+"b", names.layer(stage, block, 1), out/4, out/4, 3)
				store(scope+"c", names.layer(stage, block, 2), out/4, out, 1)
			} else {
				store(scope+"a", names.layer(stage, block, 0), in, out, 3)
				store(scope+"b", names.layer(stage, block, 1), out, out, 3)
			}
			if in != out || stage > 0 && block == 0 {
				store(scope+"shortcut", names.shortcut(stage, block), in, out, 1)
			}
			in = out
		}
	}
}
