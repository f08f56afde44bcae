package rundir

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// storedGraph is one file, so that a graph and the names in it are always replaced together.
type storedGraph struct {
	*program.Program
	GraphDef []byte `json:"graph_def"`
	Checksum uint32 `json:"graph_def_crc32"`
}

func graphFile(mode program.Mode) string { return filepath.Join("graphs", mode.String()+".json") }

// WriteGraph stores the eval or predict graph, so that using the run needs no model code.
func (d *Dir) WriteGraph(mode program.Mode, p *program.Program) error {
	def, err := ir.Marshal(p.Graph.Def(""))
	if err != nil {
		return err
	}
	return d.writeJSON(graphFile(mode), storedGraph{p, def, crc32.ChecksumIEEE(def)})
}

// ReadGraph returns what WriteGraph stored. The program's Graph is nil.
func (d *Dir) ReadGraph(mode program.Mode) (*program.Program, *pb.GraphDef, error) {
	path := filepath.Join(d.Path, graphFile(mode))
	stored, def := storedGraph{Program: &program.Program{}}, &pb.GraphDef{}
	text, err := readText(path)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if err == nil && (len(stored.GraphDef) == 0 || crc32.ChecksumIEEE(stored.GraphDef) != stored.Checksum) {
		err = errors.New("its checksum is wrong")
	}
	if err == nil {
		err = proto.Unmarshal(stored.GraphDef, def)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the run's graph %s: %w; run the training command again to rewrite it", path, err)
	}
	return stored.Program, def, nil
}
