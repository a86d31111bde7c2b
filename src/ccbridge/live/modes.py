"""How the two sides are asked to talk in each mode."""

from typing import Literal

Mode = Literal["freeform", "design", "code-review", "brainstorm", "task-division", "debate"]

INSTRUCTIONS: dict[str, str] = {
    "freeform": "Talk freely. Stop answering when there is nothing left to add.",
    "design": (
        "Start each message with its step. PROPOSAL: one concrete design and its trade-offs. AGREE: you checked it "
        "and have no objection. COUNTER-PROPOSAL: what fails, and what you would do. APPROVED: the final design, "
        "once both agree."
    ),
    "code-review": (
        "The author sends CODE: the change and its purpose. The reviewer answers with VERDICT (approve or revise), "
        "FINDINGS (worst first, each with file:line and what to do) and SUMMARY."
    ),
    "brainstorm": (
        "Start each message with its step. IDEATE: many different ideas, no criticism yet. SYNTHESIZE: combine and "
        "prune them. RANK: order the best, with reasons."
    ),
    "task-division": (
        "Start each message with its step. ANALYZE: the parts and their dependencies. ASSIGN: who does which, with "
        "no file shared. CONFIRM: accept the assignment, or say what must change."
    ),
    "debate": (
        "Give each turn these labelled parts: POSITION, REASONING, AGREEMENT, OPEN_ISSUES and DEBATE_STATUS "
        "(continue, converged or blocked). Change your position only for a reason that you name."
    ),
}
