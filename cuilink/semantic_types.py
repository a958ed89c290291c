"""The 127 semantic types and their 15 groups, from the Semantic Network of the U.S. NLM."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from cuilink.errors import OptionError

_NETWORK = {
    ("ACTI", "Activities & Behaviors"): """
        T051 Event; T052 Activity; T053 Behavior; T054 Social Behavior; T055 Individual Behavior;
        T056 Daily or Recreational Activity; T057 Occupational Activity;
        T064 Governmental or Regulatory Activity; T066 Machine Activity""",
    ("ANAT", "Anatomy"): """
        T017 Anatomical Structure; T018 Embryonic Structure; T021 Fully Formed Anatomical Structure;
        T022 Body System; T023 Body Part, Organ, or Organ Component; T024 Tissue; T025 Cell;
        T026 Cell Component; T029 Body Location or Region; T030 Body Space or Junction;
        T031 Body Substance""",
    ("CHEM", "Chemicals & Drugs"): """
        T103 Chemical; T104 Chemical Viewed Structurally; T109 Organic Chemical;
        T114 Nucleic Acid, Nucleoside, or Nucleotide; T116 Amino Acid, Peptide, or Protein;
        T120 Chemical Viewed Functionally; T121 Pharmacologic Substance; T122 Biomedical or Dental Material;
        T123 Biologically Active Substance; T125 Hormone; T126 Enzyme; T127 Vitamin;
        T129 Immunologic Factor; T130 Indicator, Reagent, or Diagnostic Aid;
        T131 Hazardous or Poisonous Substance; T192 Receptor; T195 Antibiotic;
        T196 Element, Ion, or Isotope; T197 Inorganic Chemical; T200 Clinical Drug""",
    ("CONC", "Concepts & Ideas"): """
        T077 Conceptual Entity; T078 Idea or Concept; T079 Temporal Concept; T080 Qualitative Concept;
        T081 Quantitative Concept; T082 Spatial Concept; T089 Regulation or Law; T102 Group Attribute;
        T169 Functional Concept; T170 Intellectual Product; T171 Language; T185 Classification""",
    ("DEVI", "Devices"): """
        T074 Medical Device; T075 Research Device; T203 Drug Delivery Device""",
    ("DISO", "Disorders"): """
        T019 Congenital Abnormality; T020 Acquired Abnormality; T033 Finding; T037 Injury or Poisoning;
        T046 Pathologic Function; T047 Disease or Syndrome; T048 Mental or Behavioral Dysfunction;
        T049 Cell or Molecular Dysfunction; T050 Experimental Model of Disease; T184 Sign or Symptom;
        T190 Anatomical Abnormality; T191 Neoplastic Process""",
    ("GENE", "Genes & Molecular Sequences"): """
        T028 Gene or Genome; T085 Molecular Sequence; T086 Nucleotide Sequence; T087 Amino Acid Sequence;
        T088 Carbohydrate Sequence""",
    ("GEOG", "Geographic Areas"): """
        T083 Geographic Area""",
    ("LIVB", "Living Beings"): """
        T001 Organism; T002 Plant; T004 Fungus; T005 Virus; T007 Bacterium; T008 Animal; T010 Vertebrate;
        T011 Amphibian; T012 Bird; T013 Fish; T014 Reptile; T015 Mammal; T016 Human; T096 Group;
        T097 Professional or Occupational Group; T098 Population Group; T099 Family Group; T100 Age Group;
        T101 Patient or Disabled Group; T194 Archaeon; T204 Eukaryote""",
    ("OBJC", "Objects"): """
        T071 Entity; T072 Physical Object; T073 Manufactured Object; T167 Substance; T168 Food""",
    ("OCCU", "Occupations"): """
        T090 Occupation or Discipline; T091 Biomedical Occupation or Discipline""",
    ("ORGA", "Organizations"): """
        T092 Organization; T093 Health Care Related Organization; T094 Professional Society;
        T095 Self-help or Relief Organization""",
    ("PHEN", "Phenomena"): """
        T034 Laboratory or Test Result; T038 Biologic Function; T067 Phenomenon or Process;
        T068 Human-caused Phenomenon or Process; T069 Environmental Effect of Humans;
        T070 Natural Phenomenon or Process""",
    ("PHYS", "Physiology"): """
        T032 Organism Attribute; T039 Physiologic Function; T040 Organism Function; T041 Mental Process;
        T042 Organ or Tissue Function; T043 Cell Function; T044 Molecular Function; T045 Genetic Function;
        T201 Clinical Attribute""",
    ("PROC", "Procedures"): """
        T058 Health Care Activity; T059 Laboratory Procedure; T060 Diagnostic Procedure;
        T061 Therapeutic or Preventive Procedure; T062 Research Activity;
        T063 Molecular Biology Research Technique; T065 Educational Activity""",
}

GROUPS: dict[str, str] = dict(_NETWORK.keys())
TYPES: dict[str, tuple[str, str]] = {
    tui: (name, group)
    for (group, _), members in _NETWORK.items()
    for tui, name in (member.split(maxsplit=1) for member in members.split(";"))
}


def resolve_types(types: Iterable[str], known: Mapping[str, str] = MappingProxyType({})) -> set[str]:
    """The TUIs of types given by TUI or name, in any case. `known` adds an index's own, as TUI -> name."""
    current = [(tui, name) for tui, (name, _) in TYPES.items()]
    return _resolve(types, [*current, *known.items()], "type", "give a TUI such as T184, or its name")


def types_of_groups(groups: Iterable[str]) -> set[str]:
    """The TUIs in groups given by abbreviation or name, in any case."""
    wanted = _resolve(groups, GROUPS.items(), "group", f"choose from {', '.join(GROUPS)}")
    return {tui for tui, (_, group) in TYPES.items() if group in wanted}


def _resolve(values: Iterable[str], names: Iterable[tuple[str, str]], kind: str, remedy: str) -> set[str]:
    keys = {spelling.casefold(): key for key, name in names for spelling in (key, name)}
    found = set()
    for value in values:
        key = keys.get(value.strip().casefold())
        if key is None:
            raise OptionError(f"unknown semantic {kind} {value!r}: {remedy}")
        found.add(key)
    return found
